// The product whose left operand is the patches of small images. The general kernel would copy each pixel
// once for every tap, and wait on the L2 cache. This one keeps the image lines under its tile, a slab, in
// shared memory, kDepth channels at a time, and reads each tap's fragments straight from there.
#pragma once

#include "engine/cuda/kernels/matmul_stage.cuh"
#include "engine/cuda/kernels/matmul_tile.cuh"
#include "engine/cuda/kernels/slab.h"

#if COVEY_TENSOR_CORES
namespace covey::cuda {

// A warp's rows of the patches. Each lane points at one pixel for every two fragments.
template <int kCount>
class SlabFragments {
 public:
  static constexpr bool kIsRounded = true;

  COVEY_DEVICE SlabFragments(const MatMulArguments& args, int first_row, int rows, const Slab& slab)
      : by_lines_(args.op.pooling.rows_merged() == 4 && args.op.pooling.across.window.value == 2) {
    COVEY_UNROLL
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int row = first_row + row_of(2 * pair + hw::thread() / 8 % 2, hw::thread() % 8);
      const Corner corner = corner_of(args, smaller(row, rows - 1));
      pixels_[pair] =
          (corner.image * args.op.a.height + corner.y) * args.op.a.width + corner.x - slab.first_pixel;
      ys_[pair] = row < rows ? corner.y : kAbsent;
      xs_[pair] = corner.x;
    }
  }

  // Under a 2x2 pool, a fragment takes one line of four windows: eight pixels in a row share no bank.
  COVEY_DEVICE int row_of(int fragment, int g) const {
    return by_lines_ ? fragment / 2 * 16 + g / 2 * 4 + fragment % 2 * 2 + g % 2 : fragment * 8 + g;
  }

  // `pixels` starts with kZeroPixels of zeros. A pixel off the image is the one of those in its own banks.
  COVEY_DEVICE void move_to(const Place& tap, const Operand& image, const float* pixels) {
    COVEY_UNROLL
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int pixel = pixels_[pair] + tap.y * image.width + tap.x;
      const bool inside =
          (is_below(ys_[pair] + tap.y, image.height) & is_below(xs_[pair] + tap.x, image.width)) != 0;
      const int index = inside ? kZeroPixels + pixel : pixel & (kZeroPixels - 1);
      rows_[pair] = pixels + (index * kSlabStride + hw::thread() % kWarp / 16 * 4);
    }
  }

  COVEY_DEVICE void read(int k, float (&values)[kCount][2]) const {
    COVEY_UNROLL
    for (int pair = 0; pair < kCount / 2; ++pair) read_pair(rows_[pair] + k, 2 * pair, values);
  }

 private:
  bool by_lines_;
  int pixels_[kCount / 2];  // where each patch starts in the slab, which may be off it
  int ys_[kCount / 2];
  int xs_[kCount / 2];
  const float* rows_[kCount / 2] = {};
};

template <int kShape, bool kBKContiguous>
class SlabProduct {
 public:
  static COVEY_DEVICE void run(const MatMulArguments& args) {
    Tile tile(args, own_block());
    if (tile.is_empty()) return;
    auto* origins = static_cast<Origin*>(hw::shared_memory());
    auto* stages = reinterpret_cast<float*>(origins + Tile::kColumns);
    float* pixels = stages + 2 * StageB::kFloats;
    StageB::find_column_origins(args, tile.problem, tile.first_column, origins);
    for (int at = hw::thread(); at < kZeroPixels * kSlabStride; at += kProductThreads) pixels[at] = 0;
    hw::barrier();

    const Slab slab = slab_of(args, tile.first_row, smaller(tile.first_row + Tile::kRows, tile.problem.m));
    SlabFragments<Tile::kDown> a(args, tile.first_row + Tile::warp_row(), tile.problem.m, slab);

    // A turn is one tap of kDepth channels. All the taps come before the next channels.
    const int part_turns = ceil_div(tile.problem.k / kDepth, args.parts);
    const int first = tile.block.part * part_turns;
    const int end = smaller(tile.problem.k / kDepth, first + part_turns);
    const auto fill = [&](int turn) {
      if (turn >= end) return;
      StageB::fill(stages + turn % 2 * StageB::kFloats, origins, args.op.b, args.b, k_of(args, turn),
                   tile.problem.k);
      hw::commit_copies();
    };
    fill(first);
    for (int turn = first; turn < end; ++turn) {
      int block = turn;
      if (args.taps.take_remainder(block) == 0 || turn == first) {
        hw::barrier();
        if (kBKContiguous && args.op.pooling.of == Pooling::Of::Left) {
          spread_slab(args, tile.problem.cursor, block * kDepth, slab, pixels + kZeroPixels * kSlabStride);
        } else {
          load_slab(args, tile.problem.cursor.at(args.op.a.ref) + block * kDepth, slab,
                    pixels + kZeroPixels * kSlabStride);
        }
      }
      hw::wait_for_copies<0>();
      hw::barrier();
      fill(turn + 1);
      a.move_to(locate(args.a.summed, k_of(args, turn)), args.op.a, pixels);
      tile.add_on_tensor_cores(
          a, FragmentsB{stages + turn % 2 * StageB::kFloats + StageB::offset(Tile::warp_column(), 0)});
    }
    tile.template write<FragmentsB>(a, stages);
  }

 private:
  using Tile = TileOfSums<kShape>;
  using StageB = Stage<Tile::kColumns, kBKContiguous>;
  using FragmentsB = Fragments<Tile::kAcross, kBKContiguous, StageB::kStride>;

  static COVEY_DEVICE int k_of(const MatMulArguments& args, int turn) {
    const int tap = args.taps.take_remainder(turn);
    return tap * args.a.summed.inner.value + turn * kDepth;
  }

  static constexpr int kThreadsAlong = kDepth / 4;  // a pixel
  static constexpr int kPixelStep = kProductThreads / kThreadsAlong;

  // Each value is rounded to TF32 once, on its way in, rather than for every tap.
  static COVEY_DEVICE Pack<4> to_tf32(Pack<4> values) {
    COVEY_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = hw::from_bits(hw::to_tf32(values[i]));
    return values;
  }

  // Where the images are a pool's gradient, which is then never spread out in global memory.
  static COVEY_DEVICE void spread_slab(const MatMulArguments& args, const Cursor& cursor, int first_channel,
                                       const Slab& slab, float* pixels) {
    constexpr int kTogether = 3;
    const int channel = hw::thread() % kThreadsAlong * 4;
    for (int first = hw::thread() / kThreadsAlong; first < slab.pixels; first += kTogether * kPixelStep) {
      PooledGradient<4> fetched[kTogether];
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const int pixel = slab.first_pixel + smaller(first + i * kPixelStep, slab.pixels - 1);
        fetched[i] = fetch_pooled<4>(args, cursor, args.op.a, pixel, first_channel + channel);
      }
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const int pixel = first + i * kPixelStep;
        const Pack<4> values = fetched[i].spread();
        if (pixel >= slab.pixels) break;
        store(pixels + (pixel * kSlabStride + channel),
              args.precision == Precision::Tf32 ? to_tf32(values) : values);
      }
    }
  }

  static COVEY_DEVICE void load_slab(const MatMulArguments& args, const float* images, const Slab& slab,
                                     float* pixels) {
    const int channel = hw::thread() % kThreadsAlong * 4;
    const int own = hw::thread() / kThreadsAlong;
    for (int pixel = own; pixel < slab.pixels; pixel += kPixelStep) {
      hw::copy_async<16>(pixels + (pixel * kSlabStride + channel),
                         images + ((slab.first_pixel + pixel) * args.op.a.channels + channel), 16);
    }
    hw::commit_copies();
    hw::wait_for_copies<0>();
    if (args.precision != Precision::Tf32) return;
    COVEY_UNROLL_FOUR
    for (int pixel = own; pixel < slab.pixels; pixel += kPixelStep) {
      float* own_values = pixels + (pixel * kSlabStride + channel);
      store(own_values, to_tf32(load<4>(own_values)));
    }
  }
};

#define COVEY_SLAB_PRODUCT(tile, layout, b_k_contiguous)                     \
  COVEY_KERNEL(slab_mma_##tile##_##layout, MatMulArguments, kProductThreads, \
               kTileShapes[k##tile].resident) {                              \
    SlabProduct<k##tile, b_k_contiguous>::run(args);                         \
  }

COVEY_SLAB_PRODUCT(128x64, kn, false)
COVEY_SLAB_PRODUCT(128x64, kk, true)
COVEY_SLAB_PRODUCT(256x32, kn, false)
COVEY_SLAB_PRODUCT(256x32, kk, true)

}  // namespace covey::cuda
#endif
