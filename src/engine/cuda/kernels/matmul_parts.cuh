// Adding up a sum that was cut into parts. Whoever adds them takes them in order, so the result never varies.
#pragma once

#include "engine/cuda/kernels/matmul_output.cuh"

namespace covey::cuda {

COVEY_DEVICE float* partial_at(const MatMulArguments& args, const Problem& problem, int part, int row,
                               int column) {
  const int matrix = problem.cursor.index * args.parts + part;
  return args.partials + ((matrix * args.partial_rows() + row) * round_up(args.columns, 4) + column);
}

template <int kCount>
COVEY_DEVICE Pack<kCount> load_part(const MatMulArguments& args, const Problem& problem, int part, int row,
                                    int column) {
  Pack<kCount> values;
  hw::load_from_others(values.values, partial_at(args, problem, part, row, column));
  return values;
}

template <int kCount>
COVEY_DEVICE Pack<kCount> sum_of_parts(const MatMulArguments& args, const Problem& problem, int row,
                                       int column) {
  Pack<kCount> sums{};
  COVEY_UNROLL_FOUR
  for (int part = 0; part < args.parts; ++part) sums += load_part<kCount>(args, problem, part, row, column);
  return sums;
}

// Whether every other part of this block's tile has been stored, and it is for this block to add them. The
// whole block calls it once its own part is. `answer` is a free word of shared memory.
COVEY_DEVICE bool is_last_part(const MatMulArguments& args, const BlockIndex& block, float* answer) {
  if (args.tickets == nullptr) return false;
  hw::fence();
  hw::barrier();
  if (hw::thread() == 0) {
    *answer = hw::take_ticket(args.tickets + (block.problem * args.tiles + block.tile), args.parts) ? 1 : 0;
    hw::fence();
  }
  hw::barrier();
  return *answer != 0;
}

template <int kCount>
COVEY_DEVICE void add_parts(const MatMulArguments& args, const Problem& problem) {
  const Sink sink = sink_of(args.op, problem.cursor, args.frame);
  const int across = problem.n / kCount;
  const int count = problem.m / args.op.pooling.rows_merged() * across;
  for (int item = first_item(); item < count; item += item_stride()) {
    const int column = item % across * kCount;
    finish_row<kCount>(args, problem, sink, item / across, column,
                       [&](int row) { return sum_of_parts<kCount>(args, problem, row, column); });
  }
}

// As a launch of its own, which spreads the adding over the whole GPU.
COVEY_KERNEL(matmul_add_parts, MatMulArguments, kThreads, 2) {
  const Problem problem = problem_of(args, hw::block_z());
  if (args.wide_out) {
    add_parts<4>(args, problem);
  } else {
    add_parts<1>(args, problem);
  }
  if (args.sums.base == nullptr || problem.m == 0) return;
  for (int column = 4 * first_item(); column < problem.n; column += 4 * item_stride()) {
    finish_sums(args, problem, column, sum_of_parts<4>(args, problem, args.rows, column));
  }
}

}  // namespace covey::cuda
