#pragma once

#include <cstdint>

#include "base/portable.h"

namespace covey {

// Divides by a number known to the host with one multiplication. Exact for dividends below 2^31.
struct Divisor {
  int value = 1;
  uint32_t multiplier = 0;
  int shift = 0;

  Divisor() = default;
  explicit Divisor(int divisor) : value(divisor) {
    while ((int64_t{1} << shift) < divisor) ++shift;
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }

  COVEY_PORTABLE int quotient(int number) const {
    const auto dividend = static_cast<uint32_t>(number);
    const auto high = static_cast<uint32_t>(uint64_t{dividend} * multiplier >> 32);
    return static_cast<int>((high + dividend) >> shift);
  }

  // Leaves the quotient in `number`, and returns the remainder.
  COVEY_PORTABLE int take_remainder(int& number) const {
    const int dividend = number;
    number = quotient(dividend);
    return dividend - number * value;
  }
};

}  // namespace covey
