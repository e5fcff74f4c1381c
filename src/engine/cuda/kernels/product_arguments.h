// The product kernels' arguments, tiles and shared memory: all that the host and they must agree on.
#pragma once

#include "engine/cuda/kernels/arguments.h"

namespace covey::cuda {

constexpr int kProductThreads = 128;
constexpr int kDepth = 32;  // of k, in one stage of the pipeline

// An Axis, with its moves as offsets.
struct Walk {
  Divisor middle;
  Divisor inner;
  int strides[3];
  int dy[3];
  int dx[3];
};

struct Source {
  Walk free;
  Walk summed;
  bool wide;  // whether four neighbours can be copied at once
};

// A convolution's input with its padding written out, so that a patch is its corner plus fixed offsets.
struct PaddedImages {
  Divisor height = {};
  int width = 0;
  int span = 0;  // of a weight's gradient: how much of k one slab serves
};

struct MatMulArguments {
  Frame frame;
  MatMul op;
  Source a;
  Source b;
  bool wide_out;
  int rows;  // the most that m and n can be; with stacked clients, `rows` covers them all
  int columns;
  Divisor batch;
  Precision precision;
  Divisor tiles_across = {};
  int tiles = 1;   // of one problem
  int stages = 1;  // of the fp32 kernels' pipeline

  // For the kernels that keep images in shared memory.
  Divisor taps = {};
  PaddedImages padded = {};
  bool rows_by_block = false;  // tiles count m as [kDepth channels][tap][channel]

  // The sums of b's columns, which are a bias's gradient, if a weight gradient's kernel takes them too.
  Ref sums = {};
  Epilogue sums_epilogue = {};

  // A long sum with few outputs is cut along k. Each part goes to `partials`, as [problem][part][row][column,
  // rounded up to 4], with a last row for `sums`. A tile's last block to take its ticket adds them in order.
  // With no tickets, a second launch does.
  int parts = 1;
  float* partials = nullptr;
  uint32_t* tickets = nullptr;

  COVEY_PORTABLE int partial_rows() const { return rows + (sums.space != Space::None ? 1 : 0); }
};

// Two products whose blocks share a grid of one axis.
struct PairArguments {
  MatMulArguments first;
  MatMulArguments second;
  int first_blocks;
};
static_assert(sizeof(PairArguments) <= kMostArgumentBytes);

// A block's share of the output, and how its four warps divide it.
struct TileShape {
  int rows;
  int columns;
  int warps_down;
  int stages;    // of the general kernel's pipeline
  int resident;  // blocks that its registers must allow on a multiprocessor
};

// The first three are the general kernel's, and each fits the 64 KiB of shared memory that a T4 has.
enum TileName : int { k128x64, k128x32, k32x64, k256x32, k288x64, k160x64, k96x64, k32x32 };
constexpr TileShape kTileShapes[] = {{128, 64, 2, 2, 3}, {128, 32, 4, 2, 4}, {32, 64, 1, 3, 4},
                                     {256, 32, 4, 2, 3}, {288, 64, 2, 2, 2}, {160, 64, 2, 2, 2},
                                     {96, 64, 2, 2, 3},  {32, 32, 2, 2, 5}};

// Where one row or column of an operand starts. A negative `y` far off any image marks one that is absent.
struct alignas(16) Origin {
  const float* data;
  int y;
  int x;
};

// One operand's tile in shared memory, with k or the other index contiguous. The padding puts the 32 values
// of a fragment in 32 different banks.
COVEY_PORTABLE constexpr int staged_stride(int size, bool k_contiguous) {
  return k_contiguous ? kDepth + 4 : size + 8;
}

COVEY_PORTABLE constexpr int staged_floats(int size, bool k_contiguous) {
  return staged_stride(size, k_contiguous) * (k_contiguous ? size : kDepth);
}

// Which of a stage's values a thread copies, `width` floats at a time. It keeps one k, so it decodes one
// position a stage. Threads that write together never share a bank.
struct CopyOrder {
  bool k_contiguous;
  int width;

  COVEY_PORTABLE constexpr int index_step() const {
    return k_contiguous ? kProductThreads * width / kDepth : kProductThreads / kDepth * width;
  }

  COVEY_PORTABLE constexpr int k(int thread) const {
    if (k_contiguous) return thread % (kDepth / width) * width;
    // Four threads cover 16 banks, and k moves by 8: so the order 0, 2, 1, 3.
    const int row = thread / 4;
    return width == 1 ? row : row / 4 * 4 + row % 2 * 2 + row / 2 % 2;
  }

  COVEY_PORTABLE constexpr int index(int thread, int turn) const {
    if (k_contiguous) return thread / (kDepth / width) + turn * index_step();
    // A warp's eight rows go twice round the banks, so the last four take their turns in another order.
    return (thread % 4 * width + turn * index_step()) ^ (width == 1 ? thread / 4 & 4 : 0);
  }
};

// All that a block keeps in shared memory is reused for its finished sums.
constexpr int64_t with_room_to_spill(const TileShape& tile, int64_t floats) {
  return larger<int64_t>(floats, int64_t{tile.rows} * (tile.columns + 8)) * int64_t{sizeof(float)};
}

constexpr int64_t origin_bytes(int count) {
  return count * int64_t{sizeof(Origin)};
}

constexpr int64_t general_shared_bytes(const TileShape& tile, int stages, bool a_k_contiguous,
                                       bool b_k_contiguous) {
  const int64_t stage =
      staged_floats(tile.rows, a_k_contiguous) + staged_floats(tile.columns, b_k_contiguous);
  return origin_bytes(tile.rows + tile.columns) + with_room_to_spill(tile, stages * stage);
}

}  // namespace covey::cuda
