// The keys of a job's `data` section that change an image on its way into the model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace covey {

class Section;

struct TransformSpec {
  std::vector<int64_t> crop;   // height and width; empty for the whole image
  bool random_crop = false;    // in training; else the crop is the centre
  int pad = 0;                 // pixels around the image, for a random crop to reach into
  bool flip = false;           // left to right, half of the time, in training
  std::optional<float> fill;   // of those pixels, if stated
  std::vector<int64_t> patch;  // as written; empty for whole scans
  double foreground = 0;       // the share of patches that are centred on a class

  bool moves_pixels() const { return !crop.empty() || random_crop || flip; }
  bool operator==(const TransformSpec&) const = default;
};

TransformSpec parse_transform(const Section& data);

}  // namespace covey
