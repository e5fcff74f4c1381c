// Where the elements of a dense array lie in memory. Reshaping or permuting a tensor changes only how its
// layout is read, so data is moved only when an op needs it in another order.
#pragma once

#include <optional>
#include <vector>

#include "tensor/shape.h"

namespace covey {

// An element's row-major index is a number of mixed radix. Each digit of it moves `stride` floats.
struct Digit {
  int64_t size = 1;
  int64_t stride = 0;

  bool operator==(const Digit&) const = default;
};

using Digits = std::vector<Digit>;

class Layout {
 public:
  Layout() = default;

  // Most significant first. Digits are merged where they can be, so equal layouts compare equal.
  explicit Layout(const Digits& digits);
  Layout(const Shape& shape, const Shape& strides);

  static Layout row_major(const Shape& shape) { return Layout({{element_count(shape), 1}}); }

  // `order` lists the axes from the outermost in memory to the innermost.
  static Layout in_order(const Shape& shape, const std::vector<int>& order);

  // For [channels, height, width], with or without a count before it.
  static Layout channels_last(const Shape& shape);

  const Digits& digits() const { return digits_; }

  // The digits of each axis of `shape`, unless an axis ends in the middle of a digit that it does not divide.
  std::optional<std::vector<Digits>> split(const Shape& shape) const;

  // If each axis has one. An axis of size 1 has stride 0.
  std::optional<Shape> strides(const Shape& shape) const;

  // Copy an array from row-major order into this layout, and back.
  void store(const float* row_major, float* stored) const;
  void load(const float* stored, float* row_major) const;

  bool operator==(const Layout&) const = default;

 private:
  Digits digits_;
};

// The axes, from the largest stride to the smallest.
std::vector<int> order_of(const Shape& strides);

}  // namespace covey
