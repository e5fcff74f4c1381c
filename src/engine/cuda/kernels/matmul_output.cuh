// What becomes of a product's sums: the epilogue, and the adding up of a sum that was cut into parts.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/scalar_rules.h"
#include "engine/sink.h"

namespace covey::cuda {

// The product that one z of the grid computes: a client's, the stacked cohort's or the wave's.
struct Problem {
  Cursor cursor;
  int m;
  int n;
  int k;
};

COVEY_DEVICE Problem problem_of(const MatMulArguments& args) {
  const Cursor cursor = cursor_of(args.frame, hw::block_z());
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
  return client + int64_t{row.index} * args.op.out_stride;
}

template <int kCount>
COVEY_DEVICE void finish(const Sink& sink, int64_t row_offset, int column, Pack<kCount> sums) {
  const int64_t at = row_offset + column;
  // All loads come first, so that they are in flight together.
  const Pack<kCount> none{};
  const Pack<kCount> old = sink.adds_output || sink.descend ? load<kCount>(sink.out + at) : none;
  const Pack<kCount> bias = sink.bias != nullptr ? load<kCount>(sink.bias + column) : none;
  const Pack<kCount> gate = sink.gate != nullptr ? load<kCount>(sink.gate + at) : none;
  const Pack<kCount> anchor = sink.anchor != nullptr ? load<kCount>(sink.anchor + at) : old;
  Pack<kCount> velocity = sink.velocity != nullptr ? load<kCount>(sink.velocity + at) : none;
  COVEY_UNROLL
  for (int i = 0; i < kCount; ++i) {
    float value = sums[i];
    if (sink.adds_output) value += sink.output_weight * old[i];
    value += bias[i];
    if (sink.relu) value = relu_of(value);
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
  finish(sink, row_offset, column, best);
}

COVEY_DEVICE float* partial_at(const MatMulArguments& args, int part, int row, int column) {
  const int matrix = hw::block_z() * args.parts + part;
  return args.partials + ((matrix * args.rows + row) * round_up(args.columns, 4) + column);
}

template <int kCount>
COVEY_DEVICE void add_parts(const MatMulArguments& args) {
  const Problem problem = problem_of(args);
  const Sink sink = sink_of(args.op, problem.cursor, args.frame);
  const int across = problem.n / kCount;
  const int count = problem.m / args.op.pooling.rows_merged() * across;
  for (int item = first_item(); item < count; item += item_stride()) {
    const int column = item % across * kCount;
    finish_row<kCount>(args, problem, sink, item / across, column, [&](int row) {
      Pack<kCount> sums{};
      COVEY_UNROLL_FOUR
      for (int part = 0; part < args.parts; ++part) sums += load<kCount>(partial_at(args, part, row, column));
      return sums;
    });
  }
}

COVEY_KERNEL(matmul_add_parts, MatMulArguments, kThreads, 2) {
  if (args.wide_out) {
    add_parts<4>(args);
  } else {
    add_parts<1>(args);
  }
}

}  // namespace covey::cuda
