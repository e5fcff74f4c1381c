// The product whose left operand is a row of ones, which is every bias's gradient. It only streams its input,
// so it has a kernel of its own with many loads in flight. The grid is that of the other products.
#pragma once

#include "engine/cuda/kernels/matmul_parts.cuh"

namespace covey::cuda {

// A block adds up its share of the columns, over some rows. `take` is given each group's column and sums.
template <int kCount, class Take>
COVEY_DEVICE void add_rows(const float* values, int stride, int columns, int first_row, int end_row,
                           Take take) {
  constexpr int kAcross = kSumColumns / kCount;
  constexpr int kDown = kThreads / kAcross;
  const int column = hw::block_x() * kSumColumns + hw::thread() % kAcross * kCount;
  if (column >= columns) end_row = 0;

  Pack<kCount> sums{};
  COVEY_UNROLL_FOUR
  for (int row = first_row + hw::thread() / kAcross; row < end_row; row += kDown) {
    sums += load<kCount>(values + (row * stride + column));
  }
  auto* shared = static_cast<float*>(hw::shared_memory());
  store(shared + hw::thread() * kCount, sums);
  hw::barrier();
  if (hw::thread() >= kAcross || column >= columns) return;
  for (int other = 1; other < kDown; ++other) {
    sums += load<kCount>(shared + (other * kAcross + hw::thread()) * kCount);
  }
  take(column, sums);
}

template <int kCount>
COVEY_DEVICE void add_columns(const MatMulArguments& args) {
  const Problem problem = problem_of(args, hw::block_z());
  if (problem.m == 0) return;
  const int part_rows = ceil_div(problem.k, args.parts);
  const int first_row = hw::block_y() * part_rows;
  add_rows<kCount>(problem.cursor.at(args.op.b.ref), args.op.b.channels, problem.n, first_row,
                   smaller(problem.k, first_row + part_rows), [&](int column, Pack<kCount> sums) {
                     if (args.parts > 1) {
                       store(partial_at(args, problem, hw::block_y(), 0, column), sums);
                     } else {
                       finish(sink_of(args.op, problem.cursor, args.frame), 0, column, sums);
                     }
                   });
  if (args.parts == 1 || !is_last_part(args, own_block(), static_cast<float*>(hw::shared_memory()))) return;
  const int column = hw::block_x() * kSumColumns + hw::thread() * kCount;
  if (hw::thread() * kCount >= kSumColumns || column >= problem.n) return;
  finish(sink_of(args.op, problem.cursor, args.frame), 0, column,
         sum_of_parts<kCount>(args, problem, 0, column));
}

COVEY_KERNEL(column_sums, MatMulArguments, kThreads, 4) {
  if (args.b.wide && args.wide_out) {
    add_columns<4>(args);
  } else {
    add_columns<1>(args);
  }
}

template <int kCount>
COVEY_DEVICE void add_short_columns(const Frame& frame, const ShortSum& sum) {
  const Cursor cursor = cursor_of(frame, hw::block_z());
  if (cursor.slot->rows == 0 || hw::block_x() * kSumColumns >= sum.columns) return;
  add_rows<kCount>(cursor.at(sum.in), sum.stride, sum.columns, 0, cursor.size(sum.rows, frame),
                   [&](int column, Pack<kCount> sums) {
                     finish(sink_of(sum.out, sum.epilogue, cursor, frame), 0, column, sums);
                   });
}

// Several at once. The block's y says which.
COVEY_KERNEL(short_sums, ShortSumArguments, kThreads, 4) {
  const ShortSum& sum = args.sums[hw::block_y()];
  if (sum.wide) {
    add_short_columns<4>(args.frame, sum);
  } else {
    add_short_columns<1>(args.frame, sum);
  }
}

}  // namespace covey::cuda
