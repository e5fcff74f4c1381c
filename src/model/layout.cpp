#include "model/layout.h"

#include <algorithm>
#include <numeric>

namespace covey {
namespace {

Digits digits_of(const Shape& shape, const Shape& strides) {
  Digits digits;
  for (size_t axis = 0; axis < shape.size(); ++axis) digits.push_back({shape[axis], strides[axis]});
  return digits;
}

Shape column_of(const Digits& digits, int64_t Digit::*field) {
  Shape values;
  for (const Digit& digit : digits) values.push_back(digit.*field);
  return values.empty() ? Shape{1} : values;
}

}  // namespace

Layout::Layout(const Digits& digits) {
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    if (!digits_.empty() && digits_.back().stride == digit.size * digit.stride) {
      digits_.back() = {digits_.back().size * digit.size, digit.stride};
    } else {
      digits_.push_back(digit);
    }
  }
}

Layout::Layout(const Shape& shape, const Shape& strides) : Layout(digits_of(shape, strides)) {}

Layout Layout::in_order(const Shape& shape, const std::vector<int>& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t left = order.size(); left > 0; --left) {
    const int axis = order[left - 1];
    strides[axis] = stride;
    stride = element_count({stride, shape[axis]});
  }
  return {shape, strides};
}

Layout Layout::channels_last(const Shape& shape) {
  return in_order(shape, shape.size() == 3 ? std::vector{1, 2, 0} : std::vector{0, 2, 3, 1});
}

std::optional<std::vector<Digits>> Layout::split(const Shape& shape) const {
  std::vector<Digits> axes;
  Digits left(digits_.rbegin(), digits_.rend());
  for (int64_t wanted : shape) {
    Digits& axis = axes.emplace_back();
    while (wanted > 1) {
      if (left.empty()) return std::nullopt;
      Digit& next = left.back();
      const int64_t taken = std::min(wanted, next.size);
      if (wanted % taken != 0 || next.size % taken != 0) return std::nullopt;
      wanted /= taken;
      next.size /= taken;
      axis.push_back({taken, next.stride * next.size});
      if (next.size == 1) left.pop_back();
    }
  }
  return axes;
}

std::optional<Shape> Layout::strides(const Shape& shape) const {
  const auto axes = split(shape);
  if (!axes) return std::nullopt;
  Shape result;
  for (const Digits& axis : *axes) {
    if (axis.size() > 1) return std::nullopt;
    result.push_back(axis.empty() ? 0 : axis.front().stride);
  }
  return result;
}

void Layout::store(const float* row_major, float* stored) const {
  permute(row_major, stored, column_of(digits_, &Digit::size), order_of(column_of(digits_, &Digit::stride)),
          sizeof(float));
}

void Layout::load(const float* stored, float* row_major) const {
  const Shape sizes = column_of(digits_, &Digit::size);
  Shape stored_sizes;
  std::vector<int> inverse(sizes.size());
  for (const int axis : order_of(column_of(digits_, &Digit::stride))) {
    inverse[axis] = static_cast<int>(stored_sizes.size());
    stored_sizes.push_back(sizes[axis]);
  }
  permute(stored, row_major, stored_sizes, inverse, sizeof(float));
}

std::vector<int> order_of(const Shape& strides) {
  std::vector<int> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return strides[axis]; });
  return order;
}

}  // namespace covey
