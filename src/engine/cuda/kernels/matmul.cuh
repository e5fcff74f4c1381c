// The matrix product. A block of four warps computes one tile of the output over one part of k, with the
// next stages' copies in flight while it multiplies. The grid is (tile, part, client).
#pragma once

#include "engine/cuda/kernels/matmul_output.cuh"
#include "engine/cuda/kernels/matmul_stage.cuh"

namespace covey::cuda {

template <int kShape, bool kAKContiguous, bool kBKContiguous, bool kTensorCores>
class Product {
 public:
  static COVEY_DEVICE void run(const MatMulArguments& args) {
    const Problem problem = problem_of(args);
    int tile_down = hw::block_x();
    const int first_column = args.tiles_across.take_remainder(tile_down) * kColumns;
    const int first_row = tile_down * kRows;
    // Unfinished clients are a prefix, so a tile that starts in a finished one has nothing to do.
    const bool idle =
        args.op.scope == MatMul::Scope::Cohort && row_of(args, problem, first_row).cursor.slot->rows == 0;
    if (idle || first_row >= problem.m || first_column >= problem.n) return;

    auto* origins = static_cast<Origin*>(hw::shared_memory());
    auto* stages = reinterpret_cast<float*>(origins + kRows + kColumns);
    find_origins(args, problem, first_row, first_column, origins);
    hw::barrier();

    Sums sums = {};
    add_up(args, problem, first_column, origins, stages, sums);
    hw::barrier();
    spill(sums, stages);
    hw::barrier();
    if (args.parts > 1) {
      write_part(args, problem, first_row, first_column, stages);
    } else if (args.wide_out) {
      write_out<4>(args, problem, first_row, first_column, stages);
    } else {
      write_out<1>(args, problem, first_row, first_column, stages);
    }
  }

 private:
  static constexpr int kRows = kTileShapes[kShape].rows;
  static constexpr int kColumns = kTileShapes[kShape].columns;
  static constexpr int kStages = kTileShapes[kShape].stages;
  static constexpr int kWarpsDown = kTileShapes[kShape].warps_down;
  static constexpr int kWarpRows = kRows / kWarpsDown;
  static constexpr int kWarpColumns = kColumns / (kProductThreads / kWarp / kWarpsDown);
  static constexpr int kDown = kWarpRows / 16;  // fragments of 16x8 sums in a warp
  static constexpr int kAcross = kWarpColumns / 8;
  static constexpr int kSpillStride = kColumns + 8;

  using StageA = Stage<kRows, kAKContiguous>;
  using StageB = Stage<kColumns, kBKContiguous>;
  using Sums = float[kDown][kAcross][4];

  // The fp32 path keeps the tensor cores' layout of sums, so the two share everything else.
  static COVEY_DEVICE int group() { return hw::thread() % kWarp / 4; }
  static COVEY_DEVICE int member() { return hw::thread() % 4; }
  static COVEY_DEVICE int warp_row() { return hw::thread() / kWarp % kWarpsDown * kWarpRows; }
  static COVEY_DEVICE int warp_column() { return hw::thread() / kWarp / kWarpsDown * kWarpColumns; }

  static COVEY_DEVICE void find_origins(const MatMulArguments& args, const Problem& problem, int first_row,
                                        int first_column, Origin* origins) {
    static_assert(kRows <= kProductThreads && kColumns <= kProductThreads);
    const int thread = hw::thread();
    const Origin absent{nullptr, kAbsent, 0};
    if (thread < kRows) {
      const Row row = row_of(args, problem, first_row + thread);
      const Pooling& pooling = args.op.pooling;
      const int index = pooling.of == Pooling::Of::Output ? pooling.pixel_at(row.index) : row.index;
      origins[thread] =
          row.exists ? origin_of(args.op.a, args.a, row.cursor.at(args.op.a.ref), index) : absent;
    }
    if (thread < kColumns) {
      const int column = first_column + thread;
      origins[kRows + thread] = column < problem.n
                                    ? origin_of(args.op.b, args.b, problem.cursor.at(args.op.b.ref), column)
                                    : absent;
    }
  }

  static COVEY_DEVICE void add_up(const MatMulArguments& args, const Problem& problem, int first_column,
                                  const Origin* origins, float* stages, Sums& sums) {
    const int part_depth = ceil_div(ceil_div(problem.k, kDepth), args.parts) * kDepth;
    const int first_k = hw::block_y() * part_depth;
    const int end_k = smaller(problem.k, first_k + part_depth);
    constexpr int kStageFloats = StageA::kFloats + StageB::kFloats;
    constexpr int kAhead = (kStages - 1) * kDepth;

    // Each turn starts the copy for kStages - 1 turns later. The first turns only fill the pipeline.
    int filling = 0;
    for (int k = first_k - kAhead; k < end_k; k += kDepth) {
      if (k >= first_k) {
        hw::wait_for_copies<kStages - 2>();
        // Makes every thread's copies visible, and frees the stage that the last turn read.
        hw::barrier();
      }
      if (k + kAhead < end_k) {
        float* stage = stages + filling * kStageFloats;
        StageA::fill(stage, origins, args.op.a, args.a, k + kAhead, end_k);
        stage += StageA::kFloats;
        if (!kAKContiguous && args.op.pooling.of == Pooling::Of::Right) {
          StageB::fill_unpooled(stage, args, problem.cursor, first_column, k + kAhead, end_k);
        } else {
          StageB::fill(stage, origins + kRows, args.op.b, args.b, k + kAhead, end_k);
        }
      }
      hw::commit_copies();
      filling = filling + 1 == kStages ? 0 : filling + 1;
      if (k < first_k) continue;
      const float* ready = stages + filling * kStageFloats;
      if constexpr (kTensorCores) {
        multiply_tf32(ready, ready + StageA::kFloats, sums);
      } else {
        multiply_fp32(ready, ready + StageA::kFloats, smaller(kDepth, end_k - k), sums);
      }
    }
  }

  static COVEY_DEVICE void multiply_tf32(const float* a, const float* b, Sums& sums) {
#if COVEY_TENSOR_CORES
    a += StageA::offset(warp_row() + group(), member());
    b += StageB::offset(warp_column() + group(), member());
    COVEY_UNROLL
    for (int k = 0; k < kDepth; k += 8) {
      uint32_t columns[kAcross][2];
      COVEY_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        COVEY_UNROLL
        for (int e = 0; e < 2; ++e) columns[j][e] = hw::to_tf32(b[StageB::offset(8 * j, k + 4 * e)]);
      }
      COVEY_UNROLL
      for (int i = 0; i < kDown; ++i) {
        uint32_t rows[4];
        COVEY_UNROLL
        for (int e = 0; e < 4; ++e) {
          rows[e] = hw::to_tf32(a[StageA::offset(16 * i + 8 * (e % 2), k + 4 * (e / 2))]);
        }
        COVEY_UNROLL
        for (int j = 0; j < kAcross; ++j) hw::mma_tf32(sums[i][j], rows, columns[j]);
      }
    }
#endif
  }

  static COVEY_DEVICE void multiply_fp32(const float* a, const float* b, int depth, Sums& sums) {
    a += StageA::offset(warp_row() + group(), 0);
    b += StageB::offset(warp_column() + 2 * member(), 0);
    COVEY_UNROLL_TWICE
    for (int k = 0; k < depth; ++k) {
      float columns[kAcross][2];
      COVEY_UNROLL
      for (int j = 0; j < 2 * kAcross; ++j) columns[j / 2][j % 2] = b[StageB::offset(8 * (j / 2) + j % 2, k)];
      COVEY_UNROLL
      for (int i = 0; i < 2 * kDown; ++i) {
        const float row = a[StageA::offset(8 * i, k)];
        COVEY_UNROLL
        for (int j = 0; j < 2 * kAcross; ++j) {
          sums[i / 2][j / 2][2 * (i % 2) + j % 2] += row * columns[j / 2][j % 2];
        }
      }
    }
  }

  // The sums pass through shared memory, so that global memory is written in whole rows.
  static COVEY_DEVICE void spill(const Sums& sums, float* tile) {
    tile += (warp_row() + group()) * kSpillStride + warp_column() + 2 * member();
    COVEY_UNROLL
    for (int i = 0; i < 2 * kDown; ++i) {
      COVEY_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const float(&fragment)[4] = sums[i / 2][j];
        store<2>(tile + (8 * i * kSpillStride + 8 * j), {{fragment[2 * (i % 2)], fragment[2 * (i % 2) + 1]}});
      }
    }
  }

  // Calls body(row, column) for this thread's share of the tile's outputs, kCount at a time. Each `merged`
  // rows of the tile count as one.
  template <int kCount, class Body>
  static COVEY_DEVICE void for_each_output(const Problem& problem, int first_row, int first_column,
                                           int merged, Body body) {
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

  static COVEY_DEVICE void write_part(const MatMulArguments& args, const Problem& problem, int first_row,
                                      int first_column, const float* tile) {
    for_each_output<4>(problem, first_row, first_column, 1, [&](int row, int column) {
      store(partial_at(args, hw::block_y(), row, column),
            load<4>(tile + ((row - first_row) * kSpillStride + column - first_column)));
    });
  }

  template <int kCount>
  static COVEY_DEVICE void write_out(const MatMulArguments& args, const Problem& problem, int first_row,
                                     int first_column, const float* tile) {
    const Sink sink = sink_of(args.op, problem.cursor, args.frame);
    for_each_output<kCount>(
        problem, first_row, first_column, args.op.pooling.rows_merged(), [&](int out_row, int column) {
          finish_row<kCount>(args, problem, sink, out_row, column, [&](int row) {
            return load<kCount>(tile + ((row - first_row) * kSpillStride + column - first_column));
          });
        });
  }
};

// Named matmul_PRECISION_SHAPE_AB, where A and B say which index of each operand is contiguous.
#define COVEY_PRODUCT(precision, tensor_cores, shape, layout, a_k_contiguous, b_k_contiguous)  \
  COVEY_KERNEL(matmul_##precision##_##shape##_##layout, MatMulArguments, kProductThreads, 3) { \
    Product<shape, a_k_contiguous, b_k_contiguous, tensor_cores>::run(args);                   \
  }
#define COVEY_PRODUCT_LAYOUTS(precision, tensor_cores, shape)    \
  COVEY_PRODUCT(precision, tensor_cores, shape, kn, true, false) \
  COVEY_PRODUCT(precision, tensor_cores, shape, kk, true, true)  \
  COVEY_PRODUCT(precision, tensor_cores, shape, mn, false, false)

COVEY_PRODUCT_LAYOUTS(fp32, false, 0)
COVEY_PRODUCT_LAYOUTS(fp32, false, 1)
COVEY_PRODUCT_LAYOUTS(fp32, false, 2)
#if COVEY_TENSOR_CORES
COVEY_PRODUCT_LAYOUTS(tf32, true, 0)
COVEY_PRODUCT_LAYOUTS(tf32, true, 1)
COVEY_PRODUCT_LAYOUTS(tf32, true, 2)
#endif

}  // namespace covey::cuda
