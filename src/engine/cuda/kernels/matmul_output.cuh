// What becomes of a product's sums: the epilogue.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/cuda/kernels/padded_slab.h"
#include "engine/scalar_rules.h"
#include "engine/sink.h"

namespace covey::cuda {

struct BlockIndex {
  int tile;
  int part;
  int problem;
};

COVEY_DEVICE BlockIndex own_block() {
  return {hw::block_x(), hw::block_y(), hw::block_z()};
}

// The product that one z of the grid computes: a client's, the stacked cohort's or the wave's.
struct Problem {
  Cursor cursor;
  int m;
  int n;
  int k;
};

COVEY_DEVICE Problem problem_of(const MatMulArguments& args, int index) {
  const Cursor cursor = cursor_of(args.frame, index);
  const bool finished = args.op.scope == MatMul::Scope::Client && cursor.slot->rows == 0;
  const int m = args.op.scope == MatMul::Scope::Cohort ? args.rows : cursor.size(args.op.m, args.frame);
  return {cursor, finished ? 0 : m, cursor.size(args.op.n, args.frame), cursor.size(args.op.k, args.frame)};
}

// A row of the product as a row of one client.
struct Row {
  Cursor cursor;
  int index;
  bool exists;
};

COVEY_DEVICE Row row_of(const MatMulArguments& args, const Problem& problem, int row) {
  if (args.op.scope != MatMul::Scope::Cohort || row >= problem.m) {
    return {problem.cursor, row, row < problem.m};
  }
  const int index = args.batch.take_remainder(row);
  const Cursor cursor = cursor_of(args.frame, row);
  return {cursor, index, index < cursor.slot->rows};
}

// Where a row of the output starts, counted from the sink's `out`, or -1 if there is no such row.
COVEY_DEVICE int64_t out_offset(const MatMulArguments& args, const Problem& problem, const Sink& sink,
                                int index) {
  const Row row = row_of(args, problem, index);
  if (!row.exists) return -1;
  const int64_t client = args.op.scope == MatMul::Scope::Cohort ? row.cursor.at(args.op.out) - sink.out : 0;
  return client + int64_t{output_row(args, row.index)} * args.op.out_stride;
}

// What dropout multiplies the outputs from `at` on by.
template <int kCount>
COVEY_DEVICE Pack<kCount> dropout_factors(const DropoutMask& mask, const Slot& slot, int at) {
  RandomBlock draws{{~0U, ~0U, ~0U, ~0U}};
  if (!mask.is_in_gate) draws = dropout_draws(slot, mask.ordinal, at / 4);
  if constexpr (kCount == 1) {
    // Shifted out, since an index that is not a constant would put the words in memory.
    const auto pair = [&](int first) { return uint64_t{draws.words[first + 1]} << 32 | draws.words[first]; };
    draws.words[0] = static_cast<uint32_t>(((at & 2) != 0 ? pair(2) : pair(0)) >> (at % 2 * 32));
  }
  Pack<kCount> factors;
  COVEY_UNROLL
  for (int i = 0; i < kCount; ++i) factors[i] = dropout_factor(draws.words[i], mask.rate);
  return factors;
}

template <int kCount>
COVEY_DEVICE void finish(const Sink& sink, int64_t row_offset, int column, Pack<kCount> sums,
                         const DropoutMask& dropout = {}, const Slot* slot = nullptr) {
  const int64_t at = row_offset + column;
  // All loads come first, so that they are in flight together.
  const Pack<kCount> none{};
  const Pack<kCount> old = sink.adds_output || sink.descend ? load<kCount>(sink.out + at) : none;
  const Pack<kCount> bias = sink.bias != nullptr ? load<kCount>(sink.bias + column) : none;
  const Pack<kCount> gate = sink.gate != nullptr ? load<kCount>(sink.gate + at) : none;
  const Pack<kCount> anchor = sink.anchor != nullptr ? load<kCount>(sink.anchor + at) : old;
  Pack<kCount> velocity = sink.velocity != nullptr ? load<kCount>(sink.velocity + at) : none;
  const Pack<kCount> kept =
      dropout.rate > 0 ? dropout_factors<kCount>(dropout, *slot, static_cast<int>(at)) : none;
  COVEY_UNROLL
  for (int i = 0; i < kCount; ++i) {
    float value = sums[i];
    if (sink.adds_output) value += sink.output_weight * old[i];
    value += bias[i];
    if (sink.relu) value = relu_of(value);
    if (dropout.rate > 0) value *= kept[i];
    if (sink.gate != nullptr) value = gated(value, gate[i]);
    sums[i] = sink.descend ? sgd_step(sink.rule, value, old[i], anchor[i], velocity[i]) : value;
  }
  if (sink.velocity != nullptr) store(sink.velocity + at, velocity);
  store(sink.out + at, sums);
}

// Makes one row of the output from the rows of the product that `sums_of` gives.
template <int kCount, class Sums>
COVEY_DEVICE void finish_row(const MatMulArguments& args, const Problem& problem, const Sink& sink, int row,
                             int column, Sums sums_of) {
  const int64_t row_offset = out_offset(args, problem, sink, row);
  if (row_offset < 0) return;
  const int taps = args.op.pooling.rows_merged();
  Pack<kCount> best = sums_of(row * taps);
  if (taps > 1) {
    Pack<kCount> choice{};
    for (int tap = 1; tap < taps; ++tap) {
      keep_larger(sums_of(row * taps + tap), static_cast<float>(tap), best, choice);
    }
    float* choices = problem.cursor.at(args.op.pooling.choice);
    if (choices != nullptr) store(choices + (row_offset + column), choice);
  }
  // Columns that are past rows are never written four at a time.
  if (kCount == 1 && args.op.epilogue.scale_by_age) best[0] *= problem.cursor.age_weight(column, args.frame);
  finish(sink, row_offset, column, best, args.op.epilogue.dropout, problem.cursor.slot);
}

COVEY_DEVICE void finish_sums(const MatMulArguments& args, const Problem& problem, int column, Pack<4> sums) {
  finish(sink_of(args.sums, args.sums_epilogue, problem.cursor, args.frame), 0, column, sums);
}

}  // namespace covey::cuda
