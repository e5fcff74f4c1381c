#pragma once

#include "engine/kernels/grid_point.h"

namespace covey {

template <class Subgroup>
COVEY_PORTABLE void softmax_backward(const Softmax& op, int first, Subgroup subgroup) {
  const float* gradient = op.in.base + first;
  const float* result = op.result.base + first;
  float sum = 0;
  for (int i = subgroup.member; i < op.size; i += subgroup.size) {
    sum += gradient[i * op.inner] * (op.logarithm ? 1 : result[i * op.inner]);
  }
  sum = subgroup.sum(sum);
  for (int i = subgroup.member; i < op.size; i += subgroup.size) {
    const int at = i * op.inner;
    op.out.base[first + at] =
        op.logarithm ? gradient[at] - expf(result[at]) * sum : result[at] * (gradient[at] - sum);
  }
}

template <class V, class Subgroup>
COVEY_PORTABLE void compute(const Softmax& op, const GridPoint& at, Subgroup subgroup) {
  const int first = (at.image * op.outer + at.y) * op.size * op.inner + at.x;
  if (op.result.base != nullptr) return softmax_backward(op, first, subgroup);
  const float* in = op.in.base + first;
  float best = -HUGE_VALF;
  for (int i = subgroup.member; i < op.size; i += subgroup.size) best = larger(best, in[i * op.inner]);
  best = subgroup.largest(best);
  float total = 0;
  for (int i = subgroup.member; i < op.size; i += subgroup.size) total += expf(in[i * op.inner] - best);
  total = subgroup.sum(total);
  const float logarithm = logf(total);
  for (int i = subgroup.member; i < op.size; i += subgroup.size) {
    const float below = in[i * op.inner] - best;
    op.out.base[first + i * op.inner] = op.logarithm ? below - logarithm : expf(below) / total;
  }
}

}  // namespace covey
