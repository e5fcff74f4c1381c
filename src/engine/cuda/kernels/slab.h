// Which pixels the slab kernel keeps in shared memory. The host sizes that memory by the same rule.
#pragma once

#include "engine/cuda/kernels/product_arguments.h"

namespace covey::cuda {

constexpr int kSlabStride = staged_stride(0, true);
constexpr int kZeroPixels = 8;

// The pixel under the first tap of a row's patch, which may be off the image.
struct Corner {
  int image;
  int y;
  int x;
};

COVEY_PORTABLE Corner corner_of(const MatMulArguments& args, int row) {
  const Walk& walk = args.a.free;
  int image = args.op.pooling.patch_row(row);
  const int x = walk.inner.take_remainder(image);
  const int y = walk.middle.take_remainder(image);
  return {image, args.op.a.top + y * walk.dy[1], args.op.a.left + x * walk.dx[2]};
}

struct Slab {
  int first_pixel;
  int pixels;
};

// The whole lines that the patches of rows [first_row, end_row) cover.
COVEY_PORTABLE Slab slab_of(const MatMulArguments& args, int first_row, int end_row) {
  const Operand& images = args.op.a;
  const int reach = (args.a.summed.middle.quotient(args.taps.value) - 1) * args.a.summed.dy[0];
  const Corner first = corner_of(args, first_row);
  const Corner last = corner_of(args, end_row - 1);
  const int top =
      first.image * images.height + smaller(larger(first.y + smaller(reach, 0), 0), images.height - 1);
  const int bottom =
      last.image * images.height + smaller(larger(last.y + larger(reach, 0), 0), images.height - 1);
  return {top * images.width, (bottom - top + 1) * images.width};
}

constexpr int64_t slab_shared_bytes(const TileShape& tile, bool b_k_contiguous, int64_t pixels) {
  const int64_t floats =
      int64_t{2} * staged_floats(tile.columns, b_k_contiguous) + (kZeroPixels + pixels) * kSlabStride;
  return origin_bytes(tile.columns) + with_room_to_spill(tile, floats);
}

}  // namespace covey::cuda
