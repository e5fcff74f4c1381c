// The kernels' arguments and launch shapes: all that the host and the kernels must agree on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/divisor.h"
#include "engine/frame.h"
#include "engine/launch_limits.h"
#include "engine/precision.h"

namespace covey::cuda {

constexpr int kWarp = 32;
constexpr size_t kMostArgumentBytes = 4096;  // that every driver passes to a kernel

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
  Divisor groups;     // of channels, in a pixel
  bool wide;          // whether a group is four channels, or one
  int subgroup_bits;  // a point has 2^subgroup_bits threads
};

template <class Op>
using GridArguments = Arguments<GridWalk<Op>>;

// A GridWalk of any of these.
template <class... Ops>
struct AnyWalk {
  int kind;  // its place among them
  alignas(8) unsigned char bytes[std::max({sizeof(GridWalk<Ops>)...})];
};

struct ImageStageArguments {
  Frame frame;
  int images_per_block;
  int count;
  WithImageStages<AnyWalk> stages[kMostImageStages];
};
static_assert(sizeof(ImageStageArguments) <= kMostArgumentBytes);

struct AdvanceArguments {
  Frame frame;
  int slots;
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
static_assert(sizeof(ShortSumArguments) <= kMostArgumentBytes);

struct PeakRateArguments {
  float* out;  // never written
  int turns;
  Precision precision;
};

// Of each warp, in each turn of `peak_rate`.
constexpr int kPeakRateChains = 8;

}  // namespace covey::cuda
