// The product whose left operand is a row of ones, which is every bias's gradient. It only streams its input,
// so it has a kernel of its own with many loads in flight. The grid is that of the other products.
#pragma once

#include "engine/cuda/kernels/matmul_output.cuh"

namespace covey::cuda {

template <int kCount>
COVEY_DEVICE void add_columns(const MatMulArguments& args) {
  constexpr int kAcross = kSumColumns / kCount;
  constexpr int kDown = kThreads / kAcross;
  const Problem problem = problem_of(args);
  if (problem.m == 0) return;
  const int column = hw::block_x() * kSumColumns + hw::thread() % kAcross * kCount;
  const int part_rows = ceil_div(problem.k, args.parts);
  const int first_row = hw::block_y() * part_rows;
  const int end_row = column < problem.n ? smaller(problem.k, first_row + part_rows) : 0;
  const float* values = problem.cursor.at(args.op.b.ref);

  Pack<kCount> sums{};
  COVEY_UNROLL_FOUR
  for (int row = first_row + hw::thread() / kAcross; row < end_row; row += kDown) {
    sums += load<kCount>(values + (row * args.op.b.channels + column));
  }
  auto* shared = static_cast<float*>(hw::shared_memory());
  store(shared + hw::thread() * kCount, sums);
  hw::barrier();
  if (hw::thread() >= kAcross || column >= problem.n) return;
  for (int other = 1; other < kDown; ++other) {
    sums += load<kCount>(shared + (other * kAcross + hw::thread()) * kCount);
  }
  if (args.parts > 1) {
    store(partial_at(args, hw::block_y(), 0, column), sums);
  } else {
    finish(args, problem, sink_of(args.op, problem.cursor, args.frame), 0, column, sums);
  }
}

COVEY_KERNEL(column_sums, MatMulArguments, kThreads, 4) {
  if (args.b.wide && args.wide_out) {
    add_columns<4>(args);
  } else {
    add_columns<1>(args);
  }
}

}  // namespace covey::cuda
