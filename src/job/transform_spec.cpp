#include "job/transform_spec.h"

#include "job/section.h"

namespace covey {
namespace {

constexpr int kLargestSide = 1 << 15;

std::vector<int64_t> parse_size(const Section& section, const std::string& key) {
  std::vector<int64_t> size = section.integers(key, 1, kLargestSide);
  if (size.size() > 2) throw section.error(key, "expected one size, or two", "write 24, or [height, width]");
  size.resize(2, size.front());
  return size;
}

}  // namespace

TransformSpec parse_transform(const Section& data) {
  TransformSpec spec;
  if (data.has("center_crop")) spec.crop = parse_size(data, "center_crop");
  if (!data.has("augment")) return spec;
  const Section augment = data.section("augment", {"crop", "pad", "flip", "fill"});
  if (augment.has("crop")) {
    if (!spec.crop.empty()) {
      throw data.error("center_crop", "cannot be given together with 'augment.crop'",
                       "remove it: with augment.crop, test images are cropped at the centre already");
    }
    spec.crop = parse_size(augment, "crop");
  }
  spec.pad = augment.integer("pad", 0, kLargestSide, 0);
  spec.flip = augment.boolean("flip", false);
  if (augment.has("fill")) spec.fill = static_cast<float>(augment.number("fill", {}, 0));
  spec.random_crop = augment.has("crop") || spec.pad > 0;
  return spec;
}

}  // namespace covey
