#include "federation/secure/sizes.h"

#include <algorithm>
#include <cmath>

#include "base/quantile.h"
#include "federation/secure/choice.h"

namespace covey {
namespace {

// A histogram has a bin for each power of two, from the inverse of this one's up to it.
constexpr int kFarthestOctave = 96;
constexpr int kOctaves = 2 * kFarthestOctave + 1;

int octave_of(double value) {
  return static_cast<int>(
      std::clamp<double>(std::round(std::log2(value)), -kFarthestOctave, kFarthestOctave));
}

double median_of(std::span<const uint32_t> histogram) {
  std::vector<double> values;
  for (int bin = 0; bin < kOctaves; ++bin)
    values.insert(values.end(), std::min<size_t>(histogram[bin], kMostMasked),
                  std::ldexp(1.0, bin - kFarthestOctave));
  return values.empty() ? 0 : quantile(values, 0.5);
}

}  // namespace

double rough_size(double value) {
  return value > 0 ? std::ldexp(1.0, octave_of(value)) : 0;
}

int64_t RoughSizes::word_count(int64_t parts) {
  return wide_words(parts) + int64_t{2} * kOctaves;
}

RingWords RoughSizes::words() const {
  RingWords words;
  // Up to a power of four, which costs a sum two bits at most.
  for (const double bound : bounds)
    append_wide(words, bound > 0 ? std::exp2(2 * std::max(std::floor(std::log2(bound) / 2) + 1, -45.0)) : 0);
  for (const double value : {examples, norm}) {
    words.resize(words.size() + kOctaves);
    if (value > 0) std::span(words).last(kOctaves)[octave_of(value) + kFarthestOctave] = 1;
  }
  return words;
}

RoughSizes RoughSizes::of_sum(std::span<const uint32_t> sum, int64_t parts) {
  RoughSizes sizes{std::vector<double>(parts), median_of(sum.subspan(wide_words(parts), kOctaves)),
                   median_of(sum.last(kOctaves))};
  for (int64_t part = 0; part < parts; ++part) sizes.bounds[part] = wide_at(sum, part);
  return sizes;
}

}  // namespace covey
