// Walks any grid: a thread, or a subgroup of threads within a warp, for each point. The block's y is the
// client.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/kernels/all.h"

namespace covey::cuda {

struct WarpSubgroup {
  // As a member, beyond the end of every loop. A subgroup with no point must still join its warp's shuffles.
  static constexpr int kIdle = 1 << 30;

  int member;
  int size;

  COVEY_DEVICE bool leads() const { return member == 0; }

  COVEY_DEVICE float largest(float value) const {
    for (int bits = size / 2; bits > 0; bits /= 2) value = larger(value, hw::shuffle_xor(value, bits));
    return value;
  }

  template <class V>
  COVEY_DEVICE V sum(V value) const {
    if constexpr (std::is_class_v<V>) {
      COVEY_UNROLL
      for (int lane = 0; lane < kLanesOf<V>; ++lane) value[lane] = sum(value[lane]);
    } else {
      for (int bits = size / 2; bits > 0; bits /= 2) value += hw::shuffle_xor(value, bits);
    }
    return value;
  }
};

// The images that some threads walk together, and this thread's place among those threads.
struct GridShare {
  int first_image;
  int end_image;
  int thread;
  int threads;
};

template <class V, class Op>
COVEY_DEVICE void walk_points(const Frame& frame, const GridWalk<Op>& walk, const GridShare& share) {
  const Cursor cursor = cursor_of(frame, hw::block_y());
  Op op = walk.op;
  visit_refs(op, [&](Ref& ref) { ref.base = cursor.at(ref); });
  const int per_image = walk.height.value * walk.width.value * walk.groups.value;
  const int start = share.first_image * per_image;
  const int end = smaller(share.end_image, cursor.size(walk.images, frame)) * per_image;
  const auto point = [&](int index) {
    const int channel = walk.groups.take_remainder(index) * kLanesOf<V>;
    const int x = walk.width.take_remainder(index);
    const int y = walk.height.take_remainder(index);
    return GridPoint{&frame, &frame.slots[cursor.index], index, y, x, channel};
  };
  if constexpr (Op::kSubgroups) {
    const int size = 1 << walk.subgroup_bits;
    const int lane = hw::thread() % kWarp;
    const int stride = share.threads >> walk.subgroup_bits;
    for (int first = start + ((share.thread - lane) >> walk.subgroup_bits); first < end; first += stride) {
      const int index = first + (lane >> walk.subgroup_bits);
      compute<V>(op, point(smaller(index, end - 1)),
                 WarpSubgroup{index < end ? lane & (size - 1) : WarpSubgroup::kIdle, size});
    }
  } else {
    for (int index = start + share.thread; index < end; index += share.threads) {
      compute<V>(op, point(index), Solo{});
    }
  }
}

template <class Op>
COVEY_DEVICE void walk_grid(const Frame& frame, const GridWalk<Op>& walk, const GridShare& share) {
  if constexpr (Op::kWide) {
    if (walk.wide) return walk_points<Pack<4>>(frame, walk, share);
  }
  walk_points<float>(frame, walk, share);
}

// `name` is the instruction's kName.
#define COVEY_GRID_KERNEL(name, Op)                                              \
  COVEY_KERNEL(name, GridArguments<Op>, kThreads, 3) {                           \
    walk_grid(args.frame, args.op, {0, INT32_MAX, first_item(), item_stride()}); \
  }

COVEY_GRID_KERNEL(strided_map, Map)
COVEY_GRID_KERNEL(strided_sum, Reduce)
COVEY_GRID_KERNEL(max_pool, MaxPool)
COVEY_GRID_KERNEL(max_pool_gradient, MaxPoolGradient)
COVEY_GRID_KERNEL(average_pool, AveragePool)
COVEY_GRID_KERNEL(depthwise, Depthwise)
COVEY_GRID_KERNEL(depthwise_shares, DepthwiseShares)
COVEY_GRID_KERNEL(fold, Fold)
COVEY_GRID_KERNEL(cell_moments, CellMoments)
COVEY_GRID_KERNEL(pool_moments, PoolMoments)
COVEY_GRID_KERNEL(normalize, Normalize)
COVEY_GRID_KERNEL(cell_gradients, CellGradients)
COVEY_GRID_KERNEL(pool_gradients, PoolGradients)
COVEY_GRID_KERNEL(normalize_gradient, NormalizeGradient)
COVEY_GRID_KERNEL(softmax, Softmax)
COVEY_GRID_KERNEL(crop, Crop)
COVEY_GRID_KERNEL(lookup, Lookup)
COVEY_GRID_KERNEL(lookup_gradient, LookupGradient)
COVEY_GRID_KERNEL(target_loss, TargetLoss)
COVEY_GRID_KERNEL(descend, Descend)
COVEY_GRID_KERNEL(part_squares, PartSquares)
COVEY_GRID_KERNEL(finish_norm, FinishNorm)
COVEY_GRID_KERNEL(strided_pair, Pair)
COVEY_GRID_KERNEL(contract, Contract)
COVEY_GRID_KERNEL(resample, Resample)
COVEY_GRID_KERNEL(take, Take)
COVEY_GRID_KERNEL(fetch, Fetch)
COVEY_GRID_KERNEL(draw, Draw)
COVEY_GRID_KERNEL(label_loss, LabelLoss)
COVEY_GRID_KERNEL(add_tallies, AddTallies)
COVEY_GRID_KERNEL(blend, Blend)
COVEY_GRID_KERNEL(outer_squares, OuterSquares)
COVEY_GRID_KERNEL(weigh_example, WeighExample)
COVEY_GRID_KERNEL(scale_example, ScaleExample)
COVEY_GRID_KERNEL(start_total, StartTotal)

}  // namespace covey::cuda
