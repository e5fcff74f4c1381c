// The one meaning of a median or a percentile.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

namespace covey {

// Interpolates between neighbours, as NumPy does by default. There must be at least one value.
template <class T, class Number = std::identity>
double quantile(const std::vector<T>& sorted, double share, Number number = {}) {
  const auto at = [&](size_t index) {
    return static_cast<double>(std::invoke(number, sorted[std::min(index, sorted.size() - 1)]));
  };
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(at(below), at(below + 1), position - static_cast<double>(below));
}

}  // namespace covey
