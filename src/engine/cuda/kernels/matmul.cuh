// The matrix product of any two operands. A block computes one tile of the output over one part of k, with
// the next stages' copies in flight while it multiplies.
#pragma once

#include "engine/cuda/kernels/matmul_stage.cuh"
#include "engine/cuda/kernels/matmul_tile.cuh"

namespace covey::cuda {

template <int kShape, bool kAKContiguous, bool kBKContiguous, bool kTensorCores>
class Product {
 public:
  static COVEY_DEVICE void run(const MatMulArguments& args) {
    Tile tile(args);
    if (tile.is_empty()) return;
    auto* origins = static_cast<Origin*>(hw::shared_memory());
    auto* stages = reinterpret_cast<float*>(origins + Tile::kRows + Tile::kColumns);
    find_row_origins(tile, origins);
    StageB::find_column_origins(args, tile.problem, tile.first_column, origins + Tile::kRows);
    hw::barrier();
    add_up(tile, origins, stages);
    tile.template write<FragmentsB>(FragmentsA{}, stages);
  }

 private:
  using Tile = TileOfSums<kShape>;
  using StageA = Stage<Tile::kRows, kAKContiguous>;
  using StageB = Stage<Tile::kColumns, kBKContiguous>;
  using FragmentsA = Fragments<Tile::kDown, kAKContiguous, StageA::kStride>;
  using FragmentsB = Fragments<Tile::kAcross, kBKContiguous, StageB::kStride>;

  static constexpr int kStages = kTileShapes[kShape].stages;

  static COVEY_DEVICE void find_row_origins(const Tile& tile, Origin* origins) {
    static_assert(Tile::kRows <= kProductThreads);
    if (hw::thread() >= Tile::kRows) return;
    const MatMulArguments& args = tile.args;
    const Row row = row_of(args, tile.problem, tile.first_row + hw::thread());
    origins[hw::thread()] = row.exists ? origin_of(args.op.a, args.a, row.cursor.at(args.op.a.ref),
                                                   args.op.pooling.patch_row(row.index))
                                       : Origin{nullptr, kAbsent, 0};
  }

  static COVEY_DEVICE void fill(const Tile& tile, const Origin* origins, float* stage, int k, int end_k) {
    const MatMulArguments& args = tile.args;
    StageA::fill(stage, origins, args.op.a, args.a, k, end_k);
    if (!kAKContiguous && args.op.pooling.of == Pooling::Of::Right) {
      StageB::fill_unpooled(stage + StageA::kFloats, args, tile.problem.cursor, tile.first_column, k, end_k);
    } else {
      StageB::fill(stage + StageA::kFloats, origins + Tile::kRows, args.op.b, args.b, k, end_k);
    }
  }

  static COVEY_DEVICE void add_up(Tile& tile, const Origin* origins, float* stages) {
    const int part_depth = ceil_div(ceil_div(tile.problem.k, kDepth), tile.args.parts) * kDepth;
    const int first_k = hw::block_y() * part_depth;
    const int end_k = smaller(tile.problem.k, first_k + part_depth);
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
      if (k + kAhead < end_k) fill(tile, origins, stages + filling * kStageFloats, k + kAhead, end_k);
      hw::commit_copies();
      filling = filling + 1 == kStages ? 0 : filling + 1;
      if (k < first_k) continue;
      const float* ready = stages + filling * kStageFloats;
      const FragmentsA a{ready + StageA::offset(Tile::warp_row(), 0)};
      const FragmentsB b{ready + StageA::kFloats + StageB::offset(Tile::warp_column(), 0)};
      if constexpr (kTensorCores) {
        tile.add_on_tensor_cores(a, b);
      } else {
        tile.add_in_fp32(a, b, smaller(kDepth, end_k - k));
      }
    }
  }
};

// Named matmul_UNIT_SHAPE_AB, where A and B say which index of each operand is contiguous.
#define COVEY_PRODUCT(unit, tensor_cores, shape, layout, a_k_contiguous, b_k_contiguous) \
  COVEY_KERNEL(matmul_##unit##_##shape##_##layout, MatMulArguments, kProductThreads,     \
               kTileShapes[shape].resident) {                                            \
    Product<shape, a_k_contiguous, b_k_contiguous, tensor_cores>::run(args);             \
  }
#define COVEY_PRODUCT_LAYOUTS(unit, tensor_cores, shape)    \
  COVEY_PRODUCT(unit, tensor_cores, shape, kn, true, false) \
  COVEY_PRODUCT(unit, tensor_cores, shape, kk, true, true)  \
  COVEY_PRODUCT(unit, tensor_cores, shape, mn, false, false)

COVEY_PRODUCT_LAYOUTS(fp32, false, 0)
COVEY_PRODUCT_LAYOUTS(fp32, false, 1)
COVEY_PRODUCT_LAYOUTS(fp32, false, 2)
#if COVEY_TENSOR_CORES
COVEY_PRODUCT_LAYOUTS(mma, true, 0)
COVEY_PRODUCT_LAYOUTS(mma, true, 1)
COVEY_PRODUCT_LAYOUTS(mma, true, 2)
#endif

}  // namespace covey::cuda
