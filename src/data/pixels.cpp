#include "data/pixels.h"

#include <algorithm>
#include <map>

#include "base/machine.h"

namespace covey {
namespace {

// No set of 8-bit pictures is so dark throughout.
constexpr int kBrightestCount = 16;

bool has_column_of_flags(std::span<const uint8_t> values, size_t width) {
  std::vector<uint8_t> largest(width);
  for (size_t start = 0; start < values.size(); start += width) {
    for (size_t column = 0; column < width; ++column)
      largest[column] = std::max(largest[column], values[start + column]);
  }
  for (size_t column = 0; column < width; ++column) {
    size_t ones = 0;
    for (size_t at = column; largest[column] == 1 && at < values.size(); at += width) ones += values[at];
    // A corner of flattened images has a stray 1 at most.
    if (ones >= std::max<size_t>(10, values.size() / width / 20)) return true;
  }
  return false;
}

}  // namespace

bool look_like_pixels(const Examples& examples, const Shape& shape) {
  const std::span values(reinterpret_cast<const uint8_t*>(examples.values.data()), examples.values.size());
  if (std::ranges::none_of(values, [](uint8_t value) { return value > kBrightestCount; })) return false;
  return shape.size() > 1 || !has_column_of_flags(values, shape[0]);
}

void divide_bytes(Examples& examples, float divisor) {
  require_room(4.0 * static_cast<double>(examples.values.size()), "the data as float32", "use less data");
  LargeBytes widened(examples.values.size() * sizeof(float));
  std::ranges::transform(examples.values, reinterpret_cast<float*>(widened.data()),
                         [&](std::byte value) { return static_cast<float>(value) / divisor; });
  examples.values = std::move(widened);
  examples.example_bytes *= sizeof(float);
  examples.is_uint8 = false;
}

float background_of(const Examples& images, const Shape& shape) {
  constexpr int kSampled = 200;
  const int64_t channels = shape[0];
  const int64_t pixels = shape[1] * shape[2];
  std::map<float, int64_t> counts;
  int64_t total = 0;
  for (int64_t image = 0; image < images.count(); image += 1 + images.count() / kSampled) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t x = pixel % shape[2];
      if (x > 0 && x < shape[2] - 1 && pixel >= shape[2] && pixel < pixels - shape[2]) continue;
      for (int64_t at = (image * pixels + pixel) * channels, end = at + channels; at < end; ++at, ++total) {
        ++counts[images.is_uint8 ? static_cast<float>(images.values[at]) / 255
                                 : reinterpret_cast<const float*>(images.values.data())[at]];
      }
    }
  }
  const auto usual = std::ranges::max_element(counts, {}, &std::pair<const float, int64_t>::second);
  return total > 0 && 10 * usual->second >= 8 * total ? usual->first : 0;
}

}  // namespace covey
