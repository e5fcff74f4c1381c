// The inner loops of attention and of recurrent cells. Part of simd_loops.cpp, and so compiled once for each
// instruction set.
#pragma once

#include "engine/kernels/attention.h"
#include "engine/kernels/cells.h"
#include "engine/kernels/grid_point.h"

namespace covey::cpu {
namespace {

template <Cell kCell, class Step>
COVEY_PORTABLE void for_each_unit(const Step step) {
  const int hidden = step.hidden;
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int unit = 0; unit < hidden; ++unit) step.compute(kCell, unit);
}

template <class Step>
COVEY_PORTABLE void for_each_unit(Cell cell, const Step& step) {
  if (cell == Cell::Lstm) return for_each_unit<Cell::Lstm>(step);
  if (cell == Cell::Gru) return for_each_unit<Cell::Gru>(step);
  cell == Cell::Tanh ? for_each_unit<Cell::Tanh>(step) : for_each_unit<Cell::Relu>(step);
}

[[gnu::flatten]] inline void step_cells(const Scan& op, int row, int turn, const float* sums) {
  for_each_unit(op.walk.cell, CellStep(op, row, turn, sums));
}

[[gnu::flatten]] inline void step_cells_back(const ScanGradient& op, int row, int turn) {
  for_each_unit(op.walk.cell, CellGradient(op, row, turn));
}

[[gnu::flatten]] inline void weigh_keys(const AttentionHead& shared_head, int query, float* products,
                                        int count, float* softmax, bool is_known) {
  const AttentionInputs in = shared_head.in;  // a copy, which the stores cannot alias
  const AttentionHead head{in, shared_head.row, shared_head.head};
  for (int key = 0; key < count; ++key) products[key] = head.score(products[key], query, key);
  if (!is_known) {
    const float largest = largest_of(products, count, Solo{});
    softmax[0] = largest == -HUGE_VALF ? 0 : largest;
  }
  const float best = softmax[0];
  for (int key = 0; key < count; ++key) products[key] = exp_of(products[key] - best);
  if (!is_known) {
    const float total = sum_of(count, Solo{}, [&](int key) { return products[key]; });
    softmax[1] = total == 0 ? 0 : 1 / total;
  }
  const float scale = softmax[1];
  for (int key = 0; key < count; ++key) products[key] *= scale;
}

inline void dropout_factors(const Slot& slot, int ordinal, float rate, int64_t first, int count,
                            float* factors) {
  constexpr int kRun = 64;
  for (int64_t start = first / 4 * 4; start < first + count; start += kRun) {
    uint32_t draws[kRun];
    COVEY_KEEP_LOOP
    for (int group = 0; group < kRun / 4; ++group) {
      const RandomBlock block = dropout_draws(slot, ordinal, static_cast<int>(start / 4) + group);
      for (int word = 0; word < 4; ++word) draws[4 * group + word] = block.words[word];
    }
    for (int64_t i = larger(start, first); i < smaller(start + kRun, first + count); ++i) {
      factors[i - first] = dropout_factor(draws[i - start], rate);
    }
  }
}

}  // namespace
}  // namespace covey::cpu
