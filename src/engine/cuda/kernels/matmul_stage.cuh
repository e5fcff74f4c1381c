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

 private:
  template <int kWidth>
  static COVEY_DEVICE void unpool_by(float* stage, const MatMulArguments& args, const Cursor& cursor,
                                     int first_column, int first_k, int end_k) {
    constexpr int kThreadsAcross = kProductThreads / kDepth;
    const int k = hw::thread() / kThreadsAcross;
    const WindowTap at = args.op.pooling.window_of(first_k + k);
    const int columns = first_k + k < end_k && at.window >= 0 ? args.columns - first_column : 0;
    const int start = larger(at.window, 0) * args.columns + first_column;
    const float* gradients = cursor.at(args.op.b.ref);
    const float* choices = cursor.at(args.op.pooling.choice);
    COVEY_UNROLL_FOUR
    for (int column = hw::thread() % kThreadsAcross * kWidth; column < kSize;
         column += kThreadsAcross * kWidth) {
      Pack<kWidth> values{};
      if (column < columns) {
        values = where_chosen(load<kWidth>(gradients + (start + column)),
                              load<kWidth>(choices + (start + column)), static_cast<float>(at.tap));
      }
      store(stage + offset(column, k), values);
    }
  }

  // A thread keeps one k for all its copies, so it decodes one position a stage.
  template <int kWidth>
  static COVEY_DEVICE void fill_by(float* stage, const Origin* origins, const Operand& operand,
                                   const Source& source, int first_k, int end_k) {
    constexpr int kThreadsAlongK = kKContiguous ? kDepth / kWidth : kDepth;
    constexpr int kThreadsAcross = kProductThreads / kThreadsAlongK;
    constexpr int kIndexStep = kKContiguous ? kThreadsAcross : kThreadsAcross * kWidth;
    const int thread = hw::thread();
    const int k = kKContiguous ? thread % kThreadsAlongK * kWidth : thread / kThreadsAcross;
    const int first_index = kKContiguous ? thread / kThreadsAlongK : thread % kThreadsAcross * kWidth;

    const int left = end_k - (first_k + k);
    const int present = 4 * (kKContiguous && kWidth > 1 ? smaller(left, kWidth) : kWidth);
    const Place place = locate(source.summed, first_k + k);
    const int y = left > 0 ? place.y : kAbsent;

    // The compiler will not move a read of shared memory across a copy, so origins are read a few at a time.
    constexpr int kTurns = kSize / kIndexStep;
    constexpr int kTogether = smaller(kTurns, 4);
    COVEY_UNROLL
    for (int turn = 0; turn < kTurns; turn += kTogether) {
      const int index = first_index + turn * kIndexStep;
      Origin starts[kTogether];
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) starts[i] = origins[index + i * kIndexStep];
      COVEY_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        // `&`, since `&&` would compile to branches.
        const bool inside =
            (is_below(starts[i].y + y, operand.height) & is_below(starts[i].x + place.x, operand.width)) != 0;
        // A copy of no bytes reads nothing, but is still given an address that exists.
        hw::copy_async<4 * kWidth>(stage + offset(index + i * kIndexStep, k),
                                   inside ? starts[i].data + place.offset : operand.ref.base,
                                   inside ? present : 0);
      }
    }
  }
};

}  // namespace covey::cuda
