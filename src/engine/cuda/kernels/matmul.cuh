// The matrix product of any two operands. A block computes one tile of the output over one part of k, with
// the next stages' copies in flight while it multiplies.
#pragma once

#include "engine/cuda/kernels/matmul_stage.cuh"
#include "engine/cuda/kernels/matmul_tile.cuh"

namespace covey::cuda {

template <int kShape, bool kAKContiguous, bool kBKContiguous, bool kTensorCores>
class Product {
 public:
  static COVEY_DEVICE void run(const MatMulArguments& args, const BlockIndex& block) {
    Tile tile(args, block);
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
    if (kTensorCores && kBKContiguous && args.op.pooling.of == Pooling::Of::Left) {
      StageA::fill_unpooled_patches(stage, origins, args, tile.problem.cursor, k, end_k);
    } else {
      StageA::fill(stage, origins, args.op.a, args.a, k, end_k);
    }
    if (!kAKContiguous && args.op.pooling.of == Pooling::Of::Right) {
      StageB::fill_unpooled(stage + StageA::kFloats, args, tile.problem.cursor, tile.first_column, k, end_k);
    } else {
      StageB::fill(stage + StageA::kFloats, origins + Tile::kRows, args.op.b, args.b, k, end_k);
    }
  }

  static COVEY_DEVICE void add_up(Tile& tile, const Origin* origins, float* stages) {
    const int part_depth = ceil_div(ceil_div(tile.problem.k, kDepth), tile.args.parts) * kDepth;
    const int first_k = tile.block.part * part_depth;
    const int end_k = smaller(tile.problem.k, first_k + part_depth);
    constexpr int kStageFloats = StageA::kFloats + StageB::kFloats;
    // Before sm_80 a copy is not asynchronous. One stage then leaves room for more blocks, whose arithmetic
    // covers each other's copies.
    const int stage_count = kTensorCores ? kStages : tile.args.stages;
    const int ahead = (stage_count - 1) * kDepth;

    // Each turn starts the copy for a later one. The first turns only fill the pipeline.
    int filling = 0;
    for (int k = first_k - ahead; k < end_k; k += kDepth) {
      if (k >= first_k) {
        hw::wait_for_copies<kStages - 2>();
        // Makes every thread's copies visible, and frees the stage that the last turn read.
        hw::barrier();
      }
      if (k + ahead < end_k) fill(tile, origins, stages + filling * kStageFloats, k + ahead, end_k);
      hw::commit_copies();
      if (ahead == 0) {
        hw::wait_for_copies<0>();
        hw::barrier();
      }
      filling = filling + 1 == stage_count ? 0 : filling + 1;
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

// Named matmul_UNIT_TILE_AB, where A and B say which index of each operand is contiguous.
#define COVEY_PRODUCT(name, tensor_cores, shape, a_k_contiguous, b_k_contiguous)          \
  COVEY_KERNEL(name, MatMulArguments, kProductThreads, kTileShapes[shape].resident) {     \
    Product<shape, a_k_contiguous, b_k_contiguous, tensor_cores>::run(args, own_block()); \
  }
#define COVEY_PRODUCT_LAYOUTS(unit, tensor_cores, tile)                          \
  COVEY_PRODUCT(matmul_##unit##_##tile##_kn, tensor_cores, k##tile, true, false) \
  COVEY_PRODUCT(matmul_##unit##_##tile##_kk, tensor_cores, k##tile, true, true)  \
  COVEY_PRODUCT(matmul_##unit##_##tile##_mn, tensor_cores, k##tile, false, false)

COVEY_PRODUCT_LAYOUTS(fp32, false, 128x64)
COVEY_PRODUCT_LAYOUTS(fp32, false, 128x32)
COVEY_PRODUCT_LAYOUTS(fp32, false, 32x64)

#if COVEY_TENSOR_CORES
COVEY_PRODUCT_LAYOUTS(mma, true, 128x64)
COVEY_PRODUCT_LAYOUTS(mma, true, 128x32)
COVEY_PRODUCT_LAYOUTS(mma, true, 32x64)

// Two small products at once. The name has the first's layout, and the second's is kk.
template <bool kBKContiguous>
COVEY_DEVICE void multiply_pair(const PairArguments& args) {
  const auto block_of = [](const MatMulArguments& own, int block) {
    return BlockIndex{block % own.tiles, block / own.tiles % own.parts, block / own.tiles / own.parts};
  };
  if (hw::block_x() < args.first_blocks) {
    Product<k32x64, true, kBKContiguous, true>::run(args.first, block_of(args.first, hw::block_x()));
  } else {
    Product<k32x64, true, true, true>::run(args.second,
                                           block_of(args.second, hw::block_x() - args.first_blocks));
  }
}

COVEY_KERNEL(pair_mma_32x64_kn, PairArguments, kProductThreads, kTileShapes[k32x64].resident) {
  multiply_pair<false>(args);
}

COVEY_KERNEL(pair_mma_32x64_kk, PairArguments, kProductThreads, kTileShapes[k32x64].resident) {
  multiply_pair<true>(args);
}
#endif

}  // namespace covey::cuda
