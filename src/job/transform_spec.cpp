#include "job/transform_spec.h"

#include "job/section.h"

namespace covey {
namespace {

std::vector<int64_t> parse_size(const Section& section, const std::string& key) {
  std::vector<int64_t> size = section.integers(key);
  if (std::ssize(size) > section.row(key).form(JobKey::Form::List).most) {
    throw section.error(key, "expected one size, or two", "write 24, or [height, width]");
  }
  size.resize(2, size.front());
  return size;
}

}  // namespace

TransformSpec parse_transform(const Section& data) {
  TransformSpec spec;
  if (data.has("patches")) {
    spec.patch = data.section("patches").integers("size");
    spec.foreground = data.section("patches").number("foreground");
  }
  if (data.has("center_crop")) spec.crop = parse_size(data, "center_crop");
  if (!data.has("augment")) return spec;
  const Section augment = data.section("augment");
  if (augment.has("crop")) {
    if (!spec.crop.empty()) {
      throw data.error("center_crop", "cannot be given together with 'augment.crop'",
                       "remove it: with augment.crop, test images are cropped at the centre already");
    }
    spec.crop = parse_size(augment, "crop");
  }
  spec.pad = augment.integer("pad");
  spec.flip = augment.boolean("flip");
  if (augment.has("fill")) spec.fill = static_cast<float>(augment.number("fill"));
  spec.random_crop = augment.has("crop") || spec.pad > 0;
  return spec;
}

}  // namespace covey
