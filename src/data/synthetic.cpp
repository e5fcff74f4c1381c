#include "data/synthetic.h"

#include <algorithm>
#include <cstring>

#include "base/machine.h"

namespace covey {
namespace {

constexpr int kPatternLevel = 96;  // of 255; noise takes the rest

// Images get patches rather than single pixels, which pooling would wash out.
std::vector<uint8_t> make_patterns(const Shape& shape, int classes, RandomKey key) {
  const int64_t channels = shape[0];
  const int64_t height = shape.size() == 3 ? shape[1] : 1;
  const int64_t width = shape.size() == 3 ? shape[2] : 1;
  const int64_t patch = std::max<int64_t>(1, std::min(height, width) / 6);
  std::vector<uint8_t> patterns;
  patterns.reserve(element_count(shape, classes));
  for (int label = 0; label < classes; ++label) {
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const uint32_t bits =
            random_block(key, label, pixel / width / patch, pixel % width / patch, channel).words[0];
        // Images are mostly dark, as digits are, which keeps usual learning rates stable.
        patterns.push_back(bits % (shape.size() == 3 ? 4 : 2) == 0 ? kPatternLevel : 0);
      }
    }
  }
  return patterns;
}

}  // namespace

Examples synthesize(const Shape& shape, int classes, int count, RandomKey pattern_key, RandomKey draw_key) {
  const int64_t width = element_count(shape);
  // Beside its values, an example has a label, an owner and a place in its client's list.
  require_memory((static_cast<double>(width) + 12) * (static_cast<double>(count) + classes), "data.synthetic",
                 "ask for fewer clients or examples, or a smaller shape");
  const std::vector<uint8_t> patterns = make_patterns(shape, classes, pattern_key);
  Examples examples{true, width, LargeBytes(width * count), large_vector<int32_t>(count)};
  RandomStream labels(derive(draw_key, "labels"));
  for (int32_t& label : examples.labels) label = static_cast<int32_t>(labels.below(classes));

#pragma omp parallel for num_threads(usable_cores()) if (width * count > 1 << 22)
  for (int example = 0; example < count; ++example) {
    const uint8_t* pattern = &patterns[examples.labels[example] * width];
    std::byte* values = &examples.values[example * width];
    uint8_t noise[sizeof(RandomBlock)];
    for (int64_t start = 0; start < width; start += sizeof noise) {
      const RandomBlock block = random_block(draw_key, example, start / sizeof noise, 0, 0);
      std::memcpy(noise, block.words, sizeof noise);
      for (int64_t i = 0; i < std::min<int64_t>(sizeof noise, width - start); ++i) {
        // Cubing makes most of the noise faint and some of it bright.
        const int cubed = noise[i] * noise[i] * noise[i] >> 16;
        values[start + i] = static_cast<std::byte>(pattern[start + i] + (cubed * (256 - kPatternLevel) >> 8));
      }
    }
  }
  return examples;
}

}  // namespace covey
