// Copies one operand's tiles from global to shared memory, forming a convolution's patches on the way.
#pragma once

#include "engine/cuda/kernels/matmul_output.cuh"

namespace covey::cuda {

// As a y, off every image even when added to another, or to itself.
constexpr int kAbsent = -(1 << 30);

// Whether 0 <= value < end.
COVEY_DEVICE int is_below(int value, int end) {
  return static_cast<int>(static_cast<unsigned>(value) < static_cast<unsigned>(end));
}

struct Place {
  int64_t offset;
  int y;
  int x;
};

COVEY_DEVICE Place locate(const Walk& walk, int index) {
  const int inner = walk.inner.take_remainder(index);
  const int middle = walk.middle.take_remainder(index);
  return {int64_t{index} * walk.strides[0] + (middle * walk.strides[1] + inner * walk.strides[2]),
          index * walk.dy[0] + middle * walk.dy[1] + inner * walk.dy[2],
          index * walk.dx[0] + middle * walk.dx[1] + inner * walk.dx[2]};
}

COVEY_DEVICE Origin origin_of(const Operand& operand, const Source& source, const float* data, int index) {
  const Place place = locate(source.free, index);
  const int corner = (operand.top * operand.width + operand.left) * operand.channels;
  return {data + (corner + place.offset), operand.top + place.y, operand.left + place.x};
}

// Some channels of one pixel of a pool's gradient, as its window has them.
template <int kWidth>
struct PooledGradient {
  Pack<kWidth> gradients;
  Pack<kWidth> choices;
  int tap;

  COVEY_DEVICE Pack<kWidth> spread() const {
    return where_chosen(gradients, choices, static_cast<float>(tap));
  }
};

template <int kWidth>
COVEY_DEVICE PooledGradient<kWidth> fetch_pooled(const MatMulArguments& args, const Cursor& cursor,
                                                 const Operand& images, int pixel, int channel) {
  const WindowTap at = args.op.pooling.window_of(pixel);
  // A pixel that is in no window reads the first, with a tap that is never chosen.
  const int start = larger(at.window, 0) * images.channels + channel;
  return {load<kWidth>(cursor.at(images.ref) + start),
          load<kWidth>(cursor.at(args.op.pooling.choice) + start), at.window >= 0 ? at.tap : -1};
}

// kSize rows (or columns) by kDepth.
template <int kSize, bool kKContiguous>
struct Stage {
  static constexpr int kStride = staged_stride(kSize, kKContiguous);
  static constexpr int kFloats = staged_floats(kSize, kKContiguous);

  static COVEY_DEVICE int offset(int index, int k) {
    return kKContiguous ? index * kStride + k : k * kStride + index;
  }

  // For the right operand.
  static COVEY_DEVICE void find_column_origins(const MatMulArguments& args, const Problem& problem,
                                               int first_column, Origin* origins) {
    static_assert(kSize <= kProductThreads);
    if (hw::thread() >= kSize) return;
    const int column = first_column + hw::thread();
    origins[hw::thread()] = column < problem.n
                                ? origin_of(args.op.b, args.b, problem.cursor.at(args.op.b.ref), column)
                                : Origin{nullptr, kAbsent, 0};
  }

  static COVEY_DEVICE void fill(float* stage, const Origin* origins, const Operand& operand,
                                const Source& source, int first_k, int end_k) {
    if (source.wide) {
      fill_by<4>(stage, origins, operand, source, first_k, end_k);
    } else {
      fill_by<1>(stage, origins, operand, source, first_k, end_k);
    }
  }

  // For the right operand, where it is a pool's gradient. The values pass through registers, to be chosen.
  static COVEY_DEVICE void fill_unpooled(float* stage, const MatMulArguments& args, const Cursor& cursor,
                                         int first_column, int first_k, int end_k) {
    if (args.b.wide) {
      unpool_by<4>(stage, args, cursor, first_column, first_k, end_k);
    } else {
      unpool_by<1>(stage, args, cursor, first_column, first_k, end_k);
    }
  }

  // The same for the left operand, where it is patches of a pool's gradient.
  static COVEY_DEVICE void fill_unpooled_patches(float* stage, const Origin* origins,
                                                 const MatMulArguments& args, const Cursor& cursor,
                                                 int first_k, int end_k) {
    if (args.a.wide) {
      unpool_patches_by<4>(stage, origins, args, cursor, first_k, end_k);
    } else {
      unpool_patches_by<1>(stage, origins, args, cursor, first_k, end_k);
    }
  }

 private:
  template <int kWidth>
  static COVEY_DEVICE void unpool_patches_by(float* stage, const Origin* origins, const MatMulArguments& args,
                                             const Cursor& cursor, int first_k, int end_k) {
    constexpr CopyOrder kOrder{true, kWidth};
    const Operand& images = args.op.a;
    const int k = kOrder.k(hw::thread());
    const Place place = locate(args.a.summed, first_k + k);
    COVEY_UNROLL_TWICE
    for (int turn = 0; turn < kSize / kOrder.index_step(); ++turn) {
      const int index = kOrder.index(hw::thread(), turn);
      const Origin start = origins[index];
      Pack<kWidth> values{};
      if (first_k + k < end_k && is_below(start.y + place.y, images.height) != 0 &&
          is_below(start.x + place.x, images.width) != 0) {
        auto pixel = static_cast<int>(start.data + place.offset - cursor.at(images.ref));
        const int channel = args.a.summed.inner.take_remainder(pixel);
        values = fetch_pooled<kWidth>(args, cursor, images, pixel, channel).spread();
      }
      store(stage + offset(index, k), values);
    }
  }

  template <int kWidth>
  static COVEY_DEVICE void unpool_by(float* stage, const MatMulArguments& args, const Cursor& cursor,
                                     int first_column, int first_k, int end_k) {
    constexpr CopyOrder kOrder{false, kWidth};
    const int k = kOrder.k(hw::thread());
    const WindowTap at = args.op.pooling.window_of(first_k + k);
    const int columns = first_k + k < end_k && at.window >= 0 ? args.columns - first_column : 0;
    const int start = larger(at.window, 0) * args.columns + first_column;
    const float* gradients = cursor.at(args.op.b.ref);
    const float* choices = cursor.at(args.op.pooling.choice);
    COVEY_UNROLL_FOUR
    for (int turn = 0; turn < kSize / kOrder.index_step(); ++turn) {
      const int column = kOrder.index(hw::thread(), turn);
      Pack<kWidth> values{};
      if (column < columns) {
        values = where_chosen(load<kWidth>(gradients + (start + column)),
                              load<kWidth>(choices + (start + column)), static_cast<float>(at.tap));
      }
      store(stage + offset(column, k), values);
    }
  }

  template <int kWidth>
  static COVEY_DEVICE void fill_by(float* stage, const Origin* origins, const Operand& operand,
                                   const Source& source, int first_k, int end_k) {
    constexpr CopyOrder kOrder{kKContiguous, kWidth};
    const int k = kOrder.k(hw::thread());
    const int left = end_k - (first_k + k);
    const int present = 4 * (kKContiguous && kWidth > 1 ? smaller(left, kWidth) : kWidth);
    const Place place = locate(source.summed, first_k + k);
    const int y = left > 0 ? place.y : kAbsent;

    // The compiler will not move a read of shared memory across a copy, so origins are read a few at a time.
    constexpr int kTurns = kSize / kOrder.index_step();
    constexpr int kTogether = smaller(kTurns, 4);
    COVEY_UNROLL
    for (int turn = 0; turn < kTurns; turn += kTogether) {
      Origin starts[kTogether];
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) starts[i] = origins[kOrder.index(hw::thread(), turn + i)];
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        // `&`, since `&&` would compile to branches.
        const bool inside =
            (is_below(starts[i].y + y, operand.height) & is_below(starts[i].x + place.x, operand.width)) != 0;
        // A copy of no bytes reads nothing, but is still given an address that exists.
        hw::copy_async<4 * kWidth>(stage + offset(kOrder.index(hw::thread(), turn + i), k),
                                   inside ? starts[i].data + place.offset : operand.ref.base,
                                   inside ? present : 0);
      }
    }
  }
};

}  // namespace covey::cuda
