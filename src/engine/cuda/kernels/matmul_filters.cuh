// The gradient of a convolution's weights: the sum, over the pixels, of each patch times its output's
// gradient. The general kernel would copy each pixel once for every tap. This one keeps the padded lines
// under a span of pixels in shared memory, and a tile takes several taps from there. The bias's gradient is
// the plain sum of the same output gradients, so it is taken on their way in.
#pragma once

#include "engine/cuda/kernels/matmul_patches.cuh"
#include "engine/cuda/kernels/matmul_tile.cuh"

#if COVEY_TENSOR_CORES
namespace covey::cuda {

// Brings the output's gradient through registers, a turn ahead. A thread has four columns of four pixels,
// which under a pool are one window.
template <int kColumns>
class GradientRows {
 public:
  static constexpr int kStride = staged_stride(kColumns, false);
  static constexpr int kThreadsAcross = kColumns / 4;

  static COVEY_DEVICE int own_column() { return hw::thread() % kThreadsAcross * 4; }

  COVEY_DEVICE void fetch(const MatMulArguments& args, const Problem& problem, int first_column, int first_k,
                          int end_k) {
    const int column = first_column + own_column();
    const int k = first_k + own_k();
    const int left = column < problem.n ? end_k - k : 0;
    const int stride = args.op.b.channels;
    const float* gradients = problem.cursor.at(args.op.b.ref);
    if (args.op.pooling.of == Pooling::Of::Right) {
      const int at = k / 4 * stride + column;
      rows_[0] = left > 0 ? load<4>(gradients + at) : Pack<4>{};
      rows_[1] = left > 0 ? load<4>(problem.cursor.at(args.op.pooling.choice) + at) : Pack<4>{};
    } else {
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i)
        rows_[i] = i < left ? load<4>(gradients + ((k + i) * stride + column)) : Pack<4>{};
    }
  }

  COVEY_DEVICE void put(const MatMulArguments& args, float* stage) {
    const bool pooled = args.op.pooling.of == Pooling::Of::Right;
    COVEY_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Pack<4> row = pooled ? where_chosen(rows_[0], rows_[1], static_cast<float>(i)) : rows_[i];
      sums_ += row;
      store(stage + ((own_k() + i) * kStride + own_column()), row);
    }
  }

  // Of all that has been put, for the first kThreadsAcross threads.
  COVEY_DEVICE Pack<4> column_sums(float* shared) const {
    hw::barrier();
    store(shared + 4 * hw::thread(), sums_);
    hw::barrier();
    Pack<4> total{};
    for (int other = hw::thread(); other < kProductThreads; other += kThreadsAcross)
      total += load<4>(shared + 4 * other);
    return total;
  }

 private:
  static COVEY_DEVICE int own_k() { return hw::thread() / kThreadsAcross * 4; }

  Pack<4> rows_[4] = {};
  Pack<4> sums_ = {};
};

// With kBlock, a tile's rows are some taps of kDepth channels, of which each warp has half. Otherwise they
// are any run of a first layer's patch.
template <int kShape, bool kBlock>
class FilterGradient {
 public:
  static COVEY_DEVICE void run(const MatMulArguments& args) {
    Tile tile(args, own_block());
    if (tile.is_empty()) return;
    auto* shared = static_cast<float*>(hw::shared_memory());
    auto* corners = reinterpret_cast<int*>(shared + 2 * kStageFloats);
    auto* slab = reinterpret_cast<float*>(corners + args.padded.span);
    Patches a = patches_of(tile, slab);
    Rows rows;

    const int pixels = summed_pixels(args.op.pooling, tile.problem.k);
    const int part_pixels = ceil_div(ceil_div(pixels, kTurn), args.parts) * kTurn;
    const int first = tile.block.part * part_pixels;
    const int end = smaller(pixels, first + part_pixels);
    rows.fetch(args, tile.problem, tile.first_column, first, end);
    for (int k = first, into_span = 0; k < end; k += kTurn) {
      if (into_span == 0) load_span(tile, k, smaller(end, k + args.padded.span), corners, slab);
      float* stage = shared + k / kTurn % 2 * kStageFloats;
      rows.put(args, stage);
      hw::wait_for_copies<0>();
      hw::barrier();
      rows.fetch(args, tile.problem, tile.first_column, k + kTurn, end);
      COVEY_UNROLL
      for (int step = 0; step < kTurn; step += kDepth) {
        a.steps = corners + (into_span + step);
        tile.add_on_tensor_cores(a, FragmentsB{stage + (step * Rows::kStride + Tile::warp_column())});
      }
      into_span = into_span + kTurn == args.padded.span ? 0 : into_span + kTurn;
    }
    write(tile, a, rows, shared);
  }

 private:
  using Tile = TileOfSums<kShape>;
  using Rows = GradientRows<Tile::kColumns>;
  using Patches = PatchFragments<Tile::kDown, kBlock ? 2 : 1>;
  using FragmentsB = Fragments<Tile::kAcross, false, Rows::kStride>;

  static constexpr int kTurn = turn_pixels(Tile::kColumns);
  static constexpr int kStageFloats = kTurn * Rows::kStride;

  static COVEY_DEVICE int pixel_floats(const MatMulArguments& args) {
    return kBlock ? kPaddedPixelFloats : args.op.a.channels;
  }

  // Past the last row nothing is kept, so that row's tap will do.
  static COVEY_DEVICE PaddedPlace tap_of(const Tile& tile, int row) {
    return padded_tap(tile.args.a.free,
                      output_row(tile.args, smaller(tile.first_row + row, tile.problem.m - 1)));
  }

  static COVEY_DEVICE Patches patches_of(const Tile& tile, const float* slab) {
    const MatMulArguments& args = tile.args;
    const int top = tap_of(tile, 0).line;
    const auto offset_of = [&](int row) {
      const PaddedPlace tap = tap_of(tile, row);
      return ((tap.line - top) * args.padded.width + tap.x) * pixel_floats(args);
    };
    Patches patches{slab, nullptr, {}};
    if constexpr (kBlock) {
      const int first_channel = hw::thread() / kWarp % 2 * kDepth / 2;
      patches.slab += first_channel + 2 * lane_group();
      patches.row_shift = first_channel - Tile::warp_row();
      COVEY_UNROLL
      for (int tap = 0; tap < Tile::kDown / 2; ++tap) patches.offsets[tap] = offset_of(tap * kDepth);
    } else {
      COVEY_UNROLL
      for (int i = 0; i < Tile::kDown; ++i) {
        const int row = Tile::warp_row() + patches.row_of(i, lane_group());
        patches.offsets[i] = offset_of(row) + (tile.first_row + row) % args.op.a.channels;
      }
    }
    return patches;
  }

  static COVEY_DEVICE void load_span(const Tile& tile, int first, int end, int* corners, float* slab) {
    const MatMulArguments& args = tile.args;
    const int top = padded_corner(args, args.a.summed, first).line;
    const int first_channel = kBlock ? args.taps.quotient(tile.first_row / kDepth) * kDepth : 0;
    // Every warp has finished with the last span.
    hw::barrier();
    load_padded_lines<kBlock>(
        args, tile.problem.cursor.at(args.op.a.ref) + first_channel, top + tap_of(tile, 0).line,
        padded_corner(args, args.a.summed, end - 1).line + tap_of(tile, Tile::kRows - 1).line, slab);
    // Past the end the gradient is zeros, so any pixel will do.
    for (int k = hw::thread(); k < args.padded.span; k += kProductThreads) {
      const PaddedPlace corner = padded_corner(args, args.a.summed, smaller(first + k, end - 1));
      corners[k] = ((corner.line - top) * args.padded.width + corner.x) * pixel_floats(args);
    }
  }

  static COVEY_DEVICE void write(Tile& tile, const Patches& a, const Rows& rows, float* shared) {
    const MatMulArguments& args = tile.args;
    const bool has_sums = args.sums.base != nullptr && tile.first_row == 0;
    const int column = tile.first_column + Rows::own_column();
    const bool leads = has_sums && hw::thread() < Rows::kThreadsAcross && column < tile.problem.n;
    if (has_sums) {
      const Pack<4> sums = rows.column_sums(shared);
      if (leads && args.parts > 1)
        store(partial_at(args, tile.problem, tile.block.part, args.rows, column), sums);
      if (leads && args.parts == 1) finish_sums(args, tile.problem, column, sums);
    }
    if (tile.template write<FragmentsB>(a, shared) && leads && args.parts > 1) {
      finish_sums(args, tile.problem, column, sum_of_parts<4>(args, tile.problem, args.rows, column));
    }
  }
};

#define COVEY_FILTER_GRADIENT(family, tile, block)                                                          \
  COVEY_KERNEL(family##_mma_##tile##_mn, MatMulArguments, kProductThreads, kTileShapes[k##tile].resident) { \
    FilterGradient<k##tile, block>::run(args);                                                              \
  }

COVEY_FILTER_GRADIENT(slab, 288x64, true)
COVEY_FILTER_GRADIENT(slab, 160x64, true)
COVEY_FILTER_GRADIENT(slab, 96x64, true)
COVEY_FILTER_GRADIENT(first, 160x64, false)
COVEY_FILTER_GRADIENT(first, 32x32, false)

}  // namespace covey::cuda
#endif
