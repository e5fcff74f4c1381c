#include "federation/secure/ring.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace covey {
namespace {

constexpr int kFractionBits = 96;

using WideNumber = std::array<uint32_t, kWordsInWide>;

}  // namespace

void append_wide(RingWords& words, double value) {
  WideNumber size{};
  double rest = std::ldexp(std::min(std::abs(value), kLargestWide), kFractionBits);
  for (uint32_t& word : size) {
    word = static_cast<uint32_t>(std::fmod(rest, 0x1p32));
    rest = std::floor(rest * 0x1p-32);
  }
  words.resize(words.size() + kWordsInWide);
  add_words(std::span(words).last(kWordsInWide), size, kWordsInWide, value < 0);
}

double wide_at(std::span<const uint32_t> words, int64_t index) {
  const std::span<const uint32_t> own = words.subspan(index * kWordsInWide, kWordsInWide);
  const bool is_negative = own.back() > INT32_MAX;
  WideNumber size{};
  add_words(size, own, kWordsInWide, is_negative);
  double value = 0;
  for (int word = 0; word < kWordsInWide; ++word) value += std::ldexp(size[word], 32 * word - kFractionBits);
  return is_negative ? -value : value;
}

void add_words(std::span<uint32_t> sum, std::span<const uint32_t> words, int64_t wide_words, bool subtracts) {
  const int64_t count = std::ssize(sum);
  const int64_t wide = std::clamp<int64_t>(wide_words, 0, count);
  for (int64_t at = 0, carry = 0; at < wide; ++at) {
    carry = (at % kWordsInWide == 0 ? 0 : carry >> 32) + sum[at] + (subtracts ? -1 : 1) * int64_t{words[at]};
    sum[at] = static_cast<uint32_t>(carry);
  }
  if (subtracts) {
    for (int64_t at = wide; at < count; ++at) sum[at] -= words[at];
  } else {
    for (int64_t at = wide; at < count; ++at) sum[at] += words[at];
  }
}

void add_product(std::span<uint32_t> sum, std::span<const uint32_t> wide, std::span<const uint32_t> factor) {
  for (size_t shift = 0; shift < factor.size(); ++shift) {
    uint64_t carry = 0;
    for (size_t at = shift; at < kWordsInWide; ++at) {
      carry = (carry >> 32) + sum[at] + uint64_t{wide[at - shift]} * factor[shift];
      sum[at] = static_cast<uint32_t>(carry);
    }
  }
}

double unit_for(double bound) {
  return bound > 0 ? std::ldexp(1.0, std::ilogb(bound) + 1 - 30) : 1;
}

MultiplesSize size_of(std::span<const int32_t> multiples) {
  MultiplesSize size;
  for (const double multiple : multiples)
    size = {std::max(size.peak, std::abs(multiple)), size.squares + multiple * multiple};
  return size;
}

void to_words(std::span<const float> values, double factor, std::span<uint32_t> words) {
  // The addition rounds, and leaves the integer in the low bits. Unlike lrint, it is done in vectors.
  for (size_t at = 0; at < values.size(); ++at)
    words[at] = static_cast<uint32_t>(std::bit_cast<uint64_t>(values[at] * factor + 0x1.8p52));
}

}  // namespace covey
