// Walks any grid: a thread, or a crew of threads within a warp, for each site. The block's y is the client.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/sites/all.h"

namespace covey::cuda {

struct WarpCrew {
  // As a member, beyond the end of every loop. A crew with no site must still join its warp's shuffles.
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

template <class V, class Op>
COVEY_DEVICE void walk_sites(const GridArguments<Op>& args) {
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  Op op = args.op;
  op.refs([&](Ref& ref) { ref.base = cursor.at(ref); });
  const int count =
      cursor.size(args.images, args.frame) * args.height.value * args.width.value * args.groups.value;
  const auto site = [&](int index) {
    const int channel = args.groups.take_remainder(index) * kLanesOf<V>;
    const int x = args.width.take_remainder(index);
    const int y = args.height.take_remainder(index);
    return Site{&args.frame, &args.frame.slots[cursor.index], index, y, x, channel};
  };
  if constexpr (Op::kCrew) {
    const int size = 1 << args.crew_bits;
    const int lane = hw::thread() % kWarp;
    const int stride = item_stride() >> args.crew_bits;
    for (int first = (first_item() - lane) >> args.crew_bits; first < count; first += stride) {
      const int index = first + (lane >> args.crew_bits);
      compute<V>(op, site(smaller(index, count - 1)),
                 WarpCrew{index < count ? lane & (size - 1) : WarpCrew::kIdle, size});
    }
  } else {
    for (int index = first_item(); index < count; index += item_stride()) compute<V>(op, site(index), Solo{});
  }
}

template <class Op>
COVEY_DEVICE void walk_grid(const GridArguments<Op>& args) {
  if constexpr (Op::kWide) {
    if (args.wide) return walk_sites<Pack<4>>(args);
  }
  walk_sites<float>(args);
}

// `name` is the instruction's kName.
#define COVEY_GRID_KERNEL(name, Op)                    \
  COVEY_KERNEL(name, GridArguments<Op>, kThreads, 3) { \
    walk_grid(args);                                   \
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

}  // namespace covey::cuda
