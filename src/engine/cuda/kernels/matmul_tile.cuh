// One block's tile of a product's sums, which its four warps hold in registers. The grid of a product is
// (tile, part, client).
#pragma once

#include "engine/cuda/kernels/matmul_fragments.cuh"
#include "engine/cuda/kernels/matmul_parts.cuh"

namespace covey::cuda {

template <int kShape>
class TileOfSums {
 public:
  static constexpr int kRows = kTileShapes[kShape].rows;
  static constexpr int kColumns = kTileShapes[kShape].columns;
  static constexpr int kWarpsDown = kTileShapes[kShape].warps_down;
  static constexpr int kDown = kRows / kWarpsDown / 8;  // a warp's fragments of each operand
  static constexpr int kAcross = kColumns / (kProductThreads / kWarp / kWarpsDown) / 8;

  const MatMulArguments& args;
  const BlockIndex block;
  const Problem problem;
  int first_row = 0;
  int first_column = 0;

  COVEY_DEVICE TileOfSums(const MatMulArguments& arguments, const BlockIndex& index)
      : args(arguments), block(index), problem(problem_of(arguments, index.problem)) {
    int tile_down = block.tile;
    first_column = args.tiles_across.take_remainder(tile_down) * kColumns;
    first_row = tile_down * kRows;
  }

  COVEY_DEVICE bool is_empty() const {
    // Unfinished clients are a prefix, so a tile that starts in a finished one has nothing to do.
    const bool idle =
        args.op.scope == MatMul::Scope::Cohort && row_of(args, problem, first_row).cursor.slot->rows == 0;
    return idle || first_row >= problem.m || first_column >= problem.n;
  }

  static COVEY_DEVICE int warp_row() { return hw::thread() / kWarp % kWarpsDown * kDown * 8; }
  static COVEY_DEVICE int warp_column() { return hw::thread() / kWarp / kWarpsDown * kAcross * 8; }

  // Adds a stage's products. Beyond the end of k, a stage holds zeros.
  template <class A, class B>
  COVEY_DEVICE void add_on_tensor_cores(const A& a, const B& b) {
    if (args.precision == Precision::Bf16) {
      add_in<Precision::Bf16>(a, b);
    } else {
      add_in<Precision::Tf32>(a, b);
    }
  }

  // This keeps the tensor cores' layout of sums, so the two share everything else.
  template <class A, class B>
  COVEY_DEVICE void add_in_fp32(const A& a, const B& b, int depth) {
    COVEY_UNROLL_TWICE
    for (int k = 0; k < depth; ++k) {
      float columns[kAcross][2];
      COVEY_UNROLL
      for (int j = 0; j < 2 * kAcross; ++j) columns[j / 2][j % 2] = b.at(j / 2, 2 * lane_member() + j % 2, k);
      COVEY_UNROLL
      for (int i = 0; i < kDown; ++i) {
        const float row = a.at(i, lane_group(), k);
        COVEY_UNROLL
        for (int j = 0; j < 2 * kAcross; ++j) sum(i, j / 2, j % 2) += row * columns[j / 2][j % 2];
      }
    }
  }

  // The sums pass through shared memory, so that global memory is written in whole rows. `a` and B say where
  // each fragment's rows and columns belong. False if they are only a part, which another will add up.
  template <class B, class A>
  COVEY_DEVICE bool write(const A& a, float* shared) {
    // Either padding spreads the stores below over the banks.
    constexpr int kStride = kColumns + (B::kRun == 1 ? 8 : 4);
    hw::barrier();
    COVEY_UNROLL
    for (int i = 0; i < kDown; ++i) {
      spill_row<B>(i, shared + ((warp_row() + a.row_of(i, lane_group())) * kStride + warp_column()));
    }
    hw::barrier();
    if (args.parts > 1) {
      for_each_output<4>(1, [&](int row, int column) {
        store(partial_at(args, problem, block.part, row, column),
              load<4>(spilt(shared, kStride, row, column)));
      });
      // The answer goes in the first row's padding.
      if (!is_last_part(args, block, shared + kColumns)) return false;
      spill_sum_of_parts(shared, kStride);
      hw::barrier();
    }
    if (args.wide_out) {
      write_out<4>(shared, kStride);
    } else {
      write_out<1>(shared, kStride);
    }
    return true;
  }

 private:
  // This lane's sum for its row of fragment i, and the first or second of its columns of fragment j.
  COVEY_DEVICE float& sum(int i, int j, int second) { return sums_[i / 2][j][2 * (i % 2) + second]; }

  template <Precision kPrecision, class A, class B>
  COVEY_DEVICE void add_in([[maybe_unused]] const A& a, [[maybe_unused]] const B& b) {
#if COVEY_TENSOR_CORES
    COVEY_UNROLL
    for (int k = 0; k < kDepth; k += kPrecision == Precision::Bf16 ? 16 : 8) {
      uint32_t rows[kDown][2];
      uint32_t columns[kAcross][2];
      read_factors<kPrecision>(b, k, columns);
      read_factors<kPrecision>(a, k, rows);
      COVEY_UNROLL
      for (int i = 0; i < kDown; i += 2) {
        const uint32_t both[4] = {rows[i][0], rows[i + 1][0], rows[i][1], rows[i + 1][1]};
        COVEY_UNROLL
        for (int j = 0; j < kAcross; ++j) {
          if constexpr (kPrecision == Precision::Bf16) {
            hw::mma_bf16(sums_[i / 2][j], both, columns[j]);
          } else {
            hw::mma_tf32(sums_[i / 2][j], both, columns[j]);
          }
        }
      }
    }
#endif
  }

  template <class B>
  COVEY_DEVICE void spill_row(int i, float* row) {
    constexpr int kWidth = larger(B::kRun, 2);
    COVEY_UNROLL
    for (int first = 0; first < 2 * kAcross; first += kWidth) {
      // A lane's columns in rising order: first through a run of fragments, then to each one's second.
      const auto fragment = [](int index) { return index / (2 * B::kRun) * B::kRun + index % B::kRun; };
      const auto second = [](int index) { return index / B::kRun % 2; };
      Pack<kWidth> run;
      COVEY_UNROLL
      for (int e = 0; e < kWidth; ++e) run[e] = sum(i, fragment(first + e), second(first + e));
      store(row + B::row_of(fragment(first), 2 * lane_member() + second(first)), run);
    }
  }

  COVEY_DEVICE float* spilt(float* shared, int stride, int row, int column) const {
    return shared + ((row - first_row) * stride + column - first_column);
  }

  // One block reads them all, so it keeps many loads in flight, in the registers that its sums have left.
  COVEY_DEVICE void spill_sum_of_parts(float* shared, int stride) const {
    constexpr int kThreadsAcross = kColumns / 4;
    constexpr int kRowStep = kProductThreads / kThreadsAcross;
    constexpr int kTogether = smaller(kRows / kRowStep, kRows * kColumns >= 128 * 64 ? 8 : 4);
    const int column = first_column + hw::thread() % kThreadsAcross * 4;
    const int end = column < problem.n ? smaller(first_row + kRows, problem.m) : 0;
    for (int row = first_row + hw::thread() / kThreadsAcross; row < end; row += kTogether * kRowStep) {
      Pack<4> sums[kTogether] = {};
      COVEY_UNROLL_TWICE
      for (int part = 0; part < args.parts; ++part) {
        COVEY_UNROLL
        for (int i = 0; i < kTogether; ++i) {
          if (row + i * kRowStep < end)
            sums[i] += load_part<4>(args, problem, part, row + i * kRowStep, column);
        }
      }
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        if (row + i * kRowStep < end) store(spilt(shared, stride, row + i * kRowStep, column), sums[i]);
      }
    }
  }

  // Calls body(row, column) for this thread's share of the tile's outputs, kCount at a time. Each `merged`
  // rows of the tile count as one.
  template <int kCount, class Body>
  COVEY_DEVICE void for_each_output(int merged, Body body) const {
    constexpr int kThreadsAcross = kColumns / kCount;
    const int column = first_column + hw::thread() % kThreadsAcross * kCount;
    if (column >= problem.n) return;
    const int end = smaller(first_row + kRows, problem.m) / merged;
    COVEY_UNROLL_TWICE
    for (int row = first_row / merged + hw::thread() / kThreadsAcross; row < end;
         row += kProductThreads / kThreadsAcross) {
      body(row, column);
    }
  }

  template <int kCount>
  COVEY_DEVICE void write_out(float* shared, int stride) const {
    const Sink sink = sink_of(args.op, problem.cursor, args.frame);
    for_each_output<kCount>(args.op.pooling.rows_merged(), [&](int out_row, int column) {
      finish_row<kCount>(args, problem, sink, out_row, column,
                         [&](int row) { return load<kCount>(spilt(shared, stride, row, column)); });
    });
  }

  float sums_[kDown / 2][kAcross][4] = {};
};

}  // namespace covey::cuda
