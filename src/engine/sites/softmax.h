#pragma once

#include "engine/sites/site.h"

namespace covey {

template <class Crew>
COVEY_PORTABLE void softmax_backward(const Softmax& op, int first, Crew crew) {
  const float* gradient = op.in.base + first;
  const float* result = op.result.base + first;
  float sum = 0;
  for (int i = crew.member; i < op.size; i += crew.size) {
    sum += gradient[i * op.inner] * (op.logarithm ? 1 : result[i * op.inner]);
  }
  sum = crew.sum(sum);
  for (int i = crew.member; i < op.size; i += crew.size) {
    const int at = i * op.inner;
    op.out.base[first + at] =
        op.logarithm ? gradient[at] - expf(result[at]) * sum : result[at] * (gradient[at] - sum);
  }
}

template <class V, class Crew>
COVEY_PORTABLE void compute(const Softmax& op, const Site& at, Crew crew) {
  const int first = (at.image * op.outer + at.y) * op.size * op.inner + at.x;
  if (op.result.base != nullptr) return softmax_backward(op, first, crew);
  const float* in = op.in.base + first;
  float best = -HUGE_VALF;
  for (int i = crew.member; i < op.size; i += crew.size) best = larger(best, in[i * op.inner]);
  best = crew.largest(best);
  float total = 0;
  for (int i = crew.member; i < op.size; i += crew.size) total += expf(in[i * op.inner] - best);
  total = crew.sum(total);
  const float logarithm = logf(total);
  for (int i = crew.member; i < op.size; i += crew.size) {
    const float below = in[i * op.inner] - best;
    op.out.base[first + i * op.inner] = op.logarithm ? below - logarithm : expf(below) / total;
  }
}

}  // namespace covey
