#include "data/scans.h"

#include <algorithm>

namespace covey {
namespace {

constexpr int64_t kMostMarked = 1000;

}  // namespace

void Scans::add(std::string name, const Voxel& sides, const std::byte* own_values, const int16_t* mask,
                int16_t padding) {
  ScanLayout& scan = all.emplace_back(ScanLayout{std::move(name), sides, sides, std::ssize(masks), {}});
  for (size_t axis = 0; axis < sides.size(); ++axis) scan.sides[axis] = std::max(sides[axis], patch[axis]);
  masks.resize(scan.first + volume_of(scan.sides));
  values.resize(masks.size() * voxel_bytes);
  const int64_t marked = std::count_if(mask, mask + volume_of(sides),
                                       [&](int16_t label) { return label > 0 && label != padding; });
  int64_t seen = 0;
  for_each_voxel(scan.sides, [&](const Voxel& at) {
    const bool is_own = at[0] < sides[0] && at[1] < sides[1] && at[2] < sides[2];
    const int64_t from = is_own ? place_in(sides, at) : 0;
    const int64_t place = place_in(scan.sides, at);
    std::copy_n(own_values + from * voxel_bytes, voxel_bytes, &values[(scan.first + place) * voxel_bytes]);
    const int16_t label = masks[scan.first + place] = is_own ? mask[from] : padding;
    if (label > 0 && label != padding && seen++ % (1 + marked / kMostMarked) == 0)
      scan.marked.push_back(place);
  });
}

Voxel Scans::middle(int scan) const {
  Voxel corner{};
  for (size_t axis = 0; axis < corner.size(); ++axis)
    corner[axis] = (all[scan].sides[axis] - patch[axis]) / 2;
  return corner;
}

Voxel Scans::draw(int scan, RandomKey key) const {
  const ScanLayout& own = all[scan];
  RandomStream random(key);
  const bool is_aimed = random.uniform() < foreground && !own.marked.empty();
  int64_t place = is_aimed ? own.marked[random.below(own.marked.size())] : 0;
  Voxel corner{};
  for (int axis = 2; axis >= 0; place /= own.sides[axis--]) {
    const int64_t last = own.sides[axis] - patch[axis];
    corner[axis] = is_aimed ? std::clamp<int64_t>(place % own.sides[axis] - patch[axis] / 2, 0, last)
                            : random.below(last + 1);
  }
  return corner;
}

std::vector<ScanTile> Scans::tiles(int scan) const {
  const Voxel& sides = all[scan].sides;
  Voxel counts{};
  for (size_t axis = 0; axis < counts.size(); ++axis)
    counts[axis] = (sides[axis] + patch[axis] - 1) / patch[axis];
  std::vector<ScanTile> found;
  for_each_voxel(counts, [&](const Voxel& at) {
    ScanTile& tile = found.emplace_back();
    for (size_t axis = 0; axis < at.size(); ++axis) {
      tile.corner[axis] = std::min(at[axis] * patch[axis], sides[axis] - patch[axis]);
      tile.overlap[axis] = at[axis] * patch[axis] - tile.corner[axis];
    }
  });
  return found;
}

void Scans::cut(int scan, const Voxel& corner, std::byte* patch_values, float* labels) const {
  for_each_voxel({patch[0], patch[1], 1}, [&](const Voxel& line) {
    const int64_t from = all[scan].first + place_in(all[scan].sides, line, corner);
    patch_values = std::copy_n(&values[from * voxel_bytes], patch[2] * voxel_bytes, patch_values);
    labels = std::copy_n(&masks[from], patch[2], labels);
  });
}

}  // namespace covey
