// The kernels' arguments and launch shapes: all that the host and the kernels must agree on.
#pragma once

#include <cstdint>

#include "base/divisor.h"
#include "engine/frame.h"
#include "engine/precision.h"

namespace covey::cuda {

constexpr int kWarp = 32;

// For every kernel but the matrix product. Those that run for each client have it as their block's y.
constexpr int kThreads = 256;
constexpr int kLossSharedBytes = 2 * kThreads / kWarp * sizeof(float);

template <class Op>
struct Arguments {
  Frame frame;
  Op op;
};

template <class Op>
struct GridWalk {
  Op op;
  Extent images = {0};
  Divisor height;
  Divisor width;
  Divisor groups;  // of channels, in a pixel
  bool wide;       // whether a group is four channels, or one
  int crew_bits;   // a site has 2^crew_bits threads
};

template <class Op>
using GridArguments = Arguments<GridWalk<Op>>;

template <class Cells, class Pools, class Values>
struct NormArguments {
  Frame frame;
  GridWalk<Cells> cells;  // of no images, where the norm has no such stage
  GridWalk<Pools> pools;
  GridWalk<Values> values;
  int images_per_block;
};

using ForwardNormArguments = NormArguments<CellMoments, PoolMoments, Normalize>;
using BackwardNormArguments = NormArguments<CellGradients, PoolGradients, NormalizeGradient>;

struct AdvanceArguments {
  Frame frame;
  int slots;
};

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

struct MatMulArguments {
  Frame frame;
  MatMul op;
  Source a;
  Source b;
  bool wide_out;
  int rows;  // the most that m and n can be; with stacked clients, `rows` covers them all
  int columns;
  Divisor tiles_across = {};
  Divisor batch;
  Precision precision;
  Divisor taps;  // of a slab kernel's patches

  // A long sum with few outputs is cut along k. Each part goes to `partials`, and a second kernel adds them
  // in order: [client][part][row][column, rounded up to 4].
  int parts = 1;
  float* partials = nullptr;
};

// A block's share of the columns when they are only summed.
constexpr int kSumColumns = 32;
constexpr int kSumSharedBytes = 4 * kThreads * sizeof(float);

struct ShortSum {
  Ref in;
  Ref out;
  Epilogue epilogue;
  Extent rows;
  int columns;
  int stride;  // of `in`
  bool wide;
};

struct ShortSumArguments {
  Frame frame;
  ShortSum sums[kMostJoinedSums];
};
static_assert(sizeof(ShortSumArguments) <= 4096, "the most that every driver passes to a kernel");

constexpr int kProductThreads = 128;
constexpr int kDepth = 32;  // of k, in one stage of the pipeline

// A block's share of the output, and how its four warps divide it.
struct TileShape {
  int rows;
  int columns;
  int warps_down;
  int stages;
  int resident;  // blocks that fit on an H100's multiprocessor
};

// The first suits convolutions, the second those with few filters, the third a single client's dense layers.
// Each fits the 64 KiB of shared memory that a T4 has. The slab kernel takes the last in place of the second.
constexpr TileShape kTileShapes[] = {
    {128, 64, 2, 2, 3}, {128, 32, 4, 2, 4}, {32, 64, 1, 3, 5}, {256, 32, 4, 2, 3}};
constexpr int kGeneralShapeCount = 3;  // those that the general kernel has
constexpr int kNarrowSlabShape = 3;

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

// The stages are reused for the finished sums.
constexpr int spilt_floats(const TileShape& tile) {
  return tile.rows * (tile.columns + 8);
}

constexpr int shared_bytes(const TileShape& tile, bool a_k_contiguous, bool b_k_contiguous) {
  const int stages =
      tile.stages * (staged_floats(tile.rows, a_k_contiguous) + staged_floats(tile.columns, b_k_contiguous));
  return static_cast<int>((tile.rows + tile.columns) * sizeof(Origin) +
                          larger(stages, spilt_floats(tile)) * sizeof(float));
}

}  // namespace covey::cuda
