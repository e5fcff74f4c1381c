// Numbers as 32-bit words that add up modulo a power of two, where masks cancel exactly.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace covey {

using RingWords = std::vector<uint32_t>;

// A wide number has 256 bits, 96 of them after the point, and so needs no scale.
constexpr int kWordsInWide = 8;
constexpr double kLargestWide = 1e44;  // that of one site; a larger is cut to it

void append_wide(RingWords& words, double value);
double wide_at(std::span<const uint32_t> words, int64_t index);

// Adds or subtracts. The first `wide_words` are whole wide numbers, and each word after them stands alone.
void add_words(std::span<uint32_t> sum, std::span<const uint32_t> words, int64_t wide_words, bool subtracts);

// Adds a product to a wide number, all three taken as whole numbers. `factor` may have fewer words.
void add_product(std::span<uint32_t> sum, std::span<const uint32_t> wide, std::span<const uint32_t> factor);

// The finest power of two in whose multiples a sum of at most `bound` takes half the range of a word. The
// other half shows a sum that is not what it should be.
double unit_for(double bound);

struct MultiplesSize {
  double peak = 0;
  double squares = 0;
};
MultiplesSize size_of(std::span<const int32_t> multiples);

// Each value times `factor`, to the nearest integer.
void to_words(std::span<const float> values, double factor, std::span<uint32_t> words);

}  // namespace covey
