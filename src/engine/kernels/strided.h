#pragma once

#include "engine/curves.h"
#include "engine/kernels/grid_point.h"

namespace covey {

// `y` stands for the first three counters, of which two are seldom needed.
COVEY_PORTABLE int offset_of(const Counters& counters, const Strided& array, int y, int x, int channel) {
  const int* sizes = counters.sizes;
  const int* strides = array.strides;
  const int inner = x * strides[3] + channel * strides[4];
  if (sizes[1] == 1) return y * strides[2] + inner;
  const int outer = y / sizes[2];
  return outer / sizes[1] * strides[0] + outer % sizes[1] * strides[1] + y % sizes[2] * strides[2] + inner;
}

COVEY_PORTABLE float* address_of(const Counters& counters, const Strided& array, const GridPoint& at) {
  return array.ref.base + (at.image * array.row + offset_of(counters, array, at.y, at.x, at.channel));
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Map& op, const GridPoint& at, Subgroup /*subgroup*/) {
  V value = V{} + op.constant;
  if (op.function != Map::Function::Fill) {
    const V in = read_apart<V>(address_of(op.counters, op.in, at), op.in.strides[4]);
    if (op.function == Map::Function::Copy) {
      value = value * in;
    } else {
      const V other = read_apart<V>(address_of(op.counters, op.other, at), op.other.strides[4]);
      value = op.function == Map::Function::Add ? in + value * other : in * other;
    }
  }
  float* out = address_of(op.counters, op.out, at);
  if (op.relu) value = relu_of(value);
  if (op.gate.base != nullptr) {
    value = gated(value, read_apart<V>(op.gate.base + (out - op.out.ref.base), op.out.strides[4]));
  }
  write_apart(out, op.out.strides[4], value);
}

COVEY_PORTABLE int offset_of_term(const Counters& summed, const Strided& terms, int term) {
  const int* sizes = summed.sizes;
  return sizes[3] == 1 ? term * terms.strides[4]
                       : offset_of(summed, terms, term / sizes[4] / sizes[3], term / sizes[4] % sizes[3],
                                   term % sizes[4]);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Reduce& op, const GridPoint& at, Subgroup subgroup) {
  const float* first = address_of(op.kept, op.in, at);
  V sum{};
  for (int term = subgroup.member; term < op.term_count; term += subgroup.size) {
    sum = sum + read_apart<V>(first + offset_of_term(op.summed, op.terms, term), op.in.strides[4]);
  }
  sum = subgroup.sum(sum);
  if (subgroup.leads()) write_apart(address_of(op.kept, op.out, at), op.out.strides[4], sum * op.scale);
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Pair& op, const GridPoint& at, Subgroup /*subgroup*/) {
  const float* left = address_of(op.counters, op.left, at);
  const float* right = address_of(op.counters, op.right, at);
  float* out = address_of(op.counters, op.out, at);
  const bool is_left = op.part == Pair::Part::LeftGradient;
  COVEY_KEEP_LOOP
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    const float x = left[lane * op.left.strides[4]];
    const float y = right[lane * op.right.strides[4]];
    float* own = out + lane * op.out.strides[4];
    *own = op.part == Pair::Part::Value
               ? pair_value(op.pairing, x, y)
               : pair_gradient(op.pairing, is_left, x, y, op.gradient.base[own - op.out.ref.base]);
  }
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Contract& op, const GridPoint& at, Subgroup subgroup) {
  const float* left = address_of(op.kept, op.left, at);
  const float* right = address_of(op.kept, op.right, at);
  V sum{};
  for (int term = subgroup.member; term < op.term_count; term += subgroup.size) {
    sum =
        sum + read_apart<V>(left + offset_of_term(op.summed, op.left_terms, term), op.left.strides[4]) *
                  read_apart<V>(right + offset_of_term(op.summed, op.right_terms, term), op.right.strides[4]);
  }
  sum = subgroup.sum(sum);
  if (subgroup.leads()) write_apart(address_of(op.kept, op.out, at), op.out.strides[4], sum);
}

}  // namespace covey
