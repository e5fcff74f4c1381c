// Patches that are read straight from padded image lines in shared memory.
#pragma once

#include "engine/cuda/kernels/matmul_fragments.cuh"
#include "engine/cuda/kernels/matmul_stage.cuh"
#include "engine/cuda/kernels/padded_slab.h"

namespace covey::cuda {

// Starts copying the padded lines [first, last], a warp to a line. With kBlock, each pixel is kDepth of its
// channels, from where `images` points. Otherwise it is all of them.
template <bool kBlock>
COVEY_DEVICE void load_padded_lines(const MatMulArguments& args, const float* images, int first, int last,
                                    float* slab) {
  const Operand& source = args.op.a;
  const int lane = hw::thread() % kWarp;
  const int line_floats = args.padded.width * (kBlock ? kPaddedPixelFloats : source.channels);
  for (int line = first + hw::thread() / kWarp; line <= last; line += kProductThreads / kWarp) {
    int image = line;
    const int y = args.padded.height.take_remainder(image) + source.top;
    const int width = is_below(y, source.height) != 0 ? source.width : 0;
    const int start = (image * source.height + y) * source.width;
    float* target = slab + (line - first) * line_floats;
    if constexpr (kBlock) {
      for (int x = lane / 8; x < args.padded.width; x += kWarp / 8) {
        const bool inside = is_below(x + source.left, width) != 0;
        hw::copy_async<16>(target + (x * kPaddedPixelFloats + lane % 8 * 4),
                           images + (inside ? (start + x + source.left) * source.channels + lane % 8 * 4 : 0),
                           inside ? 16 : 0);
      }
    } else {
      for (int at = lane; at < line_floats; at += kWarp) {
        const int own = at + source.left * source.channels;
        const bool inside = is_below(own, width * source.channels) != 0;
        hw::copy_async<4>(target + at, images + (inside ? start * source.channels + own : 0), inside ? 4 : 0);
      }
    }
  }
  hw::commit_copies();
}

// A warp's rows, each at its own offset in a slab, plus one from a table for each step of k. With a kRun of
// 2, a pair of fragments has a tap's 16 channels, and one load serves both.
template <int kCount, int kRun>
struct PatchFragments {
  static constexpr bool kIsRounded = false;

  const float* slab;
  const int* steps;
  int offsets[kCount / kRun];
  int row_shift = 0;

  COVEY_DEVICE int row_of(int fragment, int g) const {
    return kRun == 1 ? fragment * 8 + g : fragment / 2 * kDepth + 2 * g + fragment % 2 + row_shift;
  }

  COVEY_DEVICE void read(int k, float (&values)[kCount][2]) const {
    COVEY_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float* own = slab + steps[k + 4 * half + lane_member()];
      COVEY_UNROLL
      for (int i = 0; i < kCount; i += kRun) {
        const Pack<kRun> run = load<kRun>(own + offsets[i / kRun]);
        COVEY_UNROLL
        for (int e = 0; e < kRun; ++e) values[i + e][half] = run[e];
      }
    }
  }
};

}  // namespace covey::cuda
