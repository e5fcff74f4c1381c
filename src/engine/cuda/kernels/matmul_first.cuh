// The convolution of images of a few channels, as a first layer's are. The general kernel would copy every
// element of every patch, four bytes at a time. This one copies the lines under its tile once.
#pragma once

#include "engine/cuda/kernels/matmul_patches.cuh"
#include "engine/cuda/kernels/matmul_tile.cuh"

#if COVEY_TENSOR_CORES
namespace covey::cuda {

template <int kShape>
COVEY_DEVICE void convolve_first_layer(const MatMulArguments& args) {
  using Tile = TileOfSums<kShape>;
  using StageB = Stage<Tile::kColumns, false>;
  using FragmentsB = Fragments<Tile::kAcross, false, StageB::kStride>;

  Tile tile(args, own_block());
  if (tile.is_empty()) return;
  const Problem& problem = tile.problem;
  auto* origins = static_cast<Origin*>(hw::shared_memory());
  auto* stages = reinterpret_cast<float*>(origins + Tile::kColumns);
  auto* steps = reinterpret_cast<int*>(stages + 2 * StageB::kFloats);
  auto* slab = reinterpret_cast<float*>(steps + round_up(problem.k, kDepth));

  const int last_row = smaller(tile.first_row + Tile::kRows, problem.m) - 1;
  const int top = padded_corner(args, args.a.free, tile.first_row).line;
  load_padded_lines<false>(
      args, problem.cursor.at(args.op.a.ref), top,
      padded_corner(args, args.a.free, last_row).line + padded_tap(args.a.summed, problem.k - 1).line, slab);
  StageB::find_column_origins(args, problem, tile.first_column, origins);

  // Past the end of k the weights are zeros, and past the last row nothing is kept, so any pixel will do.
  const int channels = args.op.a.channels;
  for (int k = hw::thread(); k < round_up(problem.k, kDepth); k += kProductThreads) {
    const int element = smaller(k, problem.k - 1);
    const PaddedPlace tap = padded_tap(args.a.summed, element);
    steps[k] = (tap.line * args.padded.width + tap.x) * channels + element % channels;
  }
  PatchFragments<Tile::kDown, 1> a{slab, steps, {}};
  COVEY_UNROLL
  for (int i = 0; i < Tile::kDown; ++i) {
    const int row = tile.first_row + Tile::warp_row() + a.row_of(i, lane_group());
    const PaddedPlace corner = padded_corner(args, args.a.free, smaller(row, last_row));
    a.offsets[i] = ((corner.line - top) * args.padded.width + corner.x) * channels;
  }
  hw::barrier();

  for (int k = -kDepth; k < problem.k; k += kDepth) {
    if (k >= 0) {
      hw::wait_for_copies<0>();
      hw::barrier();
    }
    const int next = k + kDepth;
    if (next < problem.k) {
      StageB::fill(stages + next / kDepth % 2 * StageB::kFloats, origins, args.op.b, args.b, next, problem.k);
      hw::commit_copies();
    }
    if (k < 0) continue;
    a.steps = steps + k;
    tile.add_on_tensor_cores(
        a, FragmentsB{stages + k / kDepth % 2 * StageB::kFloats + StageB::offset(Tile::warp_column(), 0)});
  }
  tile.template write<FragmentsB>(a, stages);
}

#define COVEY_FIRST_LAYER(tile)                                                                          \
  COVEY_KERNEL(first_mma_##tile##_kn, MatMulArguments, kProductThreads, kTileShapes[k##tile].resident) { \
    convolve_first_layer<k##tile>(args);                                                                 \
  }

COVEY_FIRST_LAYER(128x64)
COVEY_FIRST_LAYER(128x32)

}  // namespace covey::cuda
#endif
