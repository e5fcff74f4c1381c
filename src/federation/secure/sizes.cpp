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

// No sound update's bound is beyond it.
constexpr int kLargestBoundOctave = 110;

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

// A secret linear function of the numbers, and of how many sites they are from, modulo 2^256.
RingWords tag_of(std::span<const uint32_t> words, int64_t parts, const SecretKey& key, uint32_t sites) {
  SecretStream stream(key, 0, 0);
  RingWords tag(kWordsInWide);
  RingWords coefficient(kWordsInWide);
  const auto add_term = [&](std::span<const uint32_t> number) {
    std::ranges::generate(coefficient, [&] { return static_cast<uint32_t>(stream.bits()); });
    add_product(tag, coefficient, number);
  };
  add_term({&sites, 1});
  for (int64_t part = 0; part < parts; ++part) add_term(words.subspan(part * kWordsInWide, kWordsInWide));
  for (const uint32_t& count : words.subspan(RoughSizes::wide_words(parts))) add_term({&count, 1});
  return tag;
}

}  // namespace

double rough_size(double value) {
  return value > 0 ? std::ldexp(1.0, octave_of(value)) : 0;
}

int64_t RoughSizes::word_count(int64_t parts) {
  return wide_words(parts) + int64_t{2} * kOctaves;
}

RingWords RoughSizes::words(const SecretKey& key) const {
  RingWords words;
  // Up to a power of four, which costs a sum two bits at most.
  for (const double bound : bounds)
    append_wide(words, bound > 0 ? std::exp2(2 * std::clamp(std::floor(std::log2(bound) / 2) + 1, -45.0,
                                                            kLargestBoundOctave / 2.0))
                                 : 0);
  append_wide(words, 0);
  for (const double value : {examples, norm}) {
    words.resize(words.size() + kOctaves);
    if (value > 0) std::span(words).last(kOctaves)[octave_of(value) + kFarthestOctave] = 1;
  }
  std::ranges::copy(tag_of(words, std::ssize(bounds), key, 1),
                    words.begin() + wide_words(std::ssize(bounds) - 1));
  return words;
}

bool RoughSizes::is_true_sum(std::span<const uint32_t> sum, int64_t parts, const SecretKey& key, int sites) {
  // A change in only the highest bits would often leave the tag as it was.
  const auto is_possible = [](double bound) {
    return bound >= 0 && bound <= std::ldexp(kMostMasked, kLargestBoundOctave);
  };
  return std::ranges::all_of(of_sum(sum, parts).bounds, is_possible) &&
         std::ranges::equal(tag_of(sum, parts, key, sites), sum.subspan(wide_words(parts - 1), kWordsInWide));
}

RoughSizes RoughSizes::of_sum(std::span<const uint32_t> sum, int64_t parts) {
  RoughSizes sizes{std::vector<double>(parts), median_of(sum.subspan(wide_words(parts), kOctaves)),
                   median_of(sum.last(kOctaves))};
  for (int64_t part = 0; part < parts; ++part) sizes.bounds[part] = wide_at(sum, part);
  return sizes;
}

}  // namespace covey
