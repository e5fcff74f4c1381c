// Whole images or volumes of any sizes, with their masks, and the patches that are cut from them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/large_array.h"
#include "base/random.h"

namespace covey {

// An image is a volume of depth 1.
using Voxel = std::array<int64_t, 3>;

inline int64_t volume_of(const Voxel& sides) {
  return sides[0] * sides[1] * sides[2];
}

struct ScanLayout {
  std::string name;
  Voxel own_sides;
  Voxel sides;                  // each padded at its end to at least the patch's
  int64_t first = 0;            // of its voxels, among those of all the scans
  std::vector<int64_t> marked;  // an even sample of its voxels whose class is above 0

  // For each axis of its file, which of these it became, from 1. It is negative if it was reversed.
  Voxel file_axes = {1, 2, 3};
};

struct ScanTile {
  Voxel corner;
  Voxel overlap;  // how far the tiles before it reach into it
};

struct Scans {
  Voxel patch = {};
  double foreground = 0;  // the share of random patches that are centred on a marked voxel
  int64_t voxel_bytes = 0;
  std::vector<ScanLayout> all = {};
  LargeBytes values = {};  // channels last
  LargeArray<int16_t> masks = {};

  // Pads the values with those of its first voxel, and the mask with `padding`.
  void add(std::string name, const Voxel& sides, const std::byte* own_values, const int16_t* mask,
           int16_t padding);

  // The corners of patches.
  Voxel middle(int scan) const;
  Voxel draw(int scan, RandomKey key) const;

  // They cover the scan. The last along each axis is moved back to end with it.
  std::vector<ScanTile> tiles(int scan) const;

  // Copies the patch at that corner.
  void cut(int scan, const Voxel& corner, std::byte* patch_values, float* labels) const;
};

// The key of the patch in one row of all a client's steps, given its slot's.
inline RandomKey patch_key(RandomKey dropout_key, int64_t row) {
  return derive(derive(dropout_key, "patch"), row);
}

// Calls take(voxel) for each of a box, in the order in which they are stored.
template <class Take>
void for_each_voxel(const Voxel& sides, Take take) {
  for (Voxel at{}; at[0] < sides[0]; ++at[0]) {
    for (at[1] = 0; at[1] < sides[1]; ++at[1]) {
      for (at[2] = 0; at[2] < sides[2]; ++at[2]) take(at);
    }
  }
}

inline int64_t place_in(const Voxel& sides, const Voxel& at, const Voxel& corner = {}) {
  return ((corner[0] + at[0]) * sides[1] + corner[1] + at[1]) * sides[2] + corner[2] + at[2];
}

}  // namespace covey
