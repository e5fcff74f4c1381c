// Which padded lines of an image the kernels for first layers and for weights' gradients keep in shared
// memory. The host sizes that memory by the same rules.
#pragma once

#include "engine/cuda/kernels/product_arguments.h"

namespace covey::cuda {

// A first layer has at most this many channels, and its pixels lie side by side in a slab.
constexpr int kMostFirstChannels = 4;

// Otherwise a slab has kDepth channels, padded so that four pixels in a row share no bank.
constexpr int kPaddedPixelFloats = kDepth + 8;

// A place among all the padded images' lines, or a move from one.
struct PaddedPlace {
  int line;
  int x;
};

// Where the patch of an output pixel starts.
COVEY_PORTABLE PaddedPlace padded_corner(const MatMulArguments& args, const Walk& pixels, int pixel) {
  if (args.op.pooling.of != Pooling::Of::Nothing) pixel = args.op.pooling.pixel_by_windows(pixel);
  const int x = pixels.inner.take_remainder(pixel);
  const int y = pixels.middle.take_remainder(pixel);
  return {pixel * args.padded.height.value + y * pixels.dy[1], x * pixels.dx[2]};
}

// How far an element of a patch is from its corner.
COVEY_PORTABLE PaddedPlace padded_tap(const Walk& patch, int element) {
  int tap = patch.inner.quotient(element);
  const int x = patch.middle.take_remainder(tap);
  return {tap * patch.dy[0], x * patch.dx[1]};
}

// The row of the output that is the tiles' `row`.
COVEY_PORTABLE int output_row(const MatMulArguments& args, int row) {
  if (!args.rows_by_block) return row;
  int block = row / kDepth;
  const int tap = args.taps.take_remainder(block);
  return tap * args.a.free.inner.value + block * kDepth + row % kDepth;
}

// A weight's gradient sums over the pixels that have any, which under a pool are taken window by window.
COVEY_PORTABLE int summed_pixels(const Pooling& pooling, int k) {
  return pooling.of == Pooling::Of::Right ? k / pooling.pixels() * pooling.windows() * pooling.taps() : k;
}

// In a turn of that kernel, each thread brings four floats of four pixels of the gradient.
COVEY_PORTABLE constexpr int turn_pixels(int columns) {
  return 16 * kProductThreads / columns;
}

constexpr int64_t first_layer_shared_bytes(const TileShape& tile, int k, int64_t slab_floats) {
  return origin_bytes(tile.columns) +
         with_room_to_spill(tile, 2 * staged_floats(tile.columns, false) + round_up(k, kDepth) + slab_floats);
}

constexpr int64_t filters_shared_bytes(const TileShape& tile, int span, int64_t slab_floats) {
  const int stage = turn_pixels(tile.columns) * staged_stride(tile.columns, false);
  return with_room_to_spill(tile, 2 * stage + span + slab_floats);
}

}  // namespace covey::cuda
