#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/scalar_rules.h"

namespace covey::cuda {

struct Pixel {
  int image;
  int y;
  int x;
  int channel;
};

// Calls body(offset, pixel) for this thread's share of a batch of the images that `args` describes.
template <int kLanes, class Op, class Body>
COVEY_DEVICE void for_each_pixel(const PoolArguments<Op>& args, const Cursor& cursor, Body body) {
  const int count = cursor.slot->rows * args.height.value * args.width.value * args.groups.value;
  for (int item = first_item(); item < count; item += item_stride()) {
    int rest = item;
    const int channel = args.groups.take_remainder(rest) * kLanes;
    const int x = args.width.take_remainder(rest);
    const int y = args.height.take_remainder(rest);
    body(item * kLanes, Pixel{rest, y, x, channel});
  }
}

template <int kLanes>
COVEY_DEVICE void pool(const PoolArguments<MaxPool>& args) {
  const PoolWindow& window = args.op.window;
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const float* in = cursor.at(args.op.in);
  float* out = cursor.at(args.op.out);
  float* choices = cursor.at(args.op.choice);
  for_each_pixel<kLanes>(args, cursor, [&](int pooled, const Pixel& pixel) {
    const int top = pixel.image * window.height + pixel.y * window.size;
    const float* corner =
        in + ((top * window.width + pixel.x * window.size) * window.channels + pixel.channel);
    Pack<kLanes> best = load<kLanes>(corner);
    Pack<kLanes> choice{};
    for (int y = 0; y < window.size; ++y) {
      for (int x = 0; x < window.size; ++x) {
        const Pack<kLanes> values = load<kLanes>(corner + (y * window.width + x) * window.channels);
        COVEY_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          keep_larger(values[i], static_cast<float>(y * window.size + x), best[i], choice[i]);
        }
      }
    }
    store(out + pooled, best);
    if (choices != nullptr) store(choices + pooled, choice);
  });
}

// A thread for each input, so that every element is written once, those outside all windows too.
template <int kLanes>
COVEY_DEVICE void pool_gradient(const PoolArguments<MaxPoolGradient>& args) {
  const PoolWindow& window = args.op.window;
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const float* in = cursor.at(args.op.in);
  const float* choices = cursor.at(args.op.choice);
  const float* gates = cursor.at(args.op.gate);
  float* out = cursor.at(args.op.out);
  const int pooled_height = window.height / window.size;
  const int pooled_width = window.width / window.size;
  for_each_pixel<kLanes>(args, cursor, [&](int offset, Pixel pixel) {
    const int down = args.size.take_remainder(pixel.y);
    const auto position = static_cast<float>(down * window.size + args.size.take_remainder(pixel.x));
    Pack<kLanes> gradient{};
    if (pixel.y < pooled_height && pixel.x < pooled_width) {
      const int pooled =
          ((pixel.image * pooled_height + pixel.y) * pooled_width + pixel.x) * window.channels +
          pixel.channel;
      gradient = load<kLanes>(in + pooled);
      const Pack<kLanes> choice = load<kLanes>(choices + pooled);
      const Pack<kLanes> gate = gates != nullptr ? load<kLanes>(gates + pooled) : Pack<kLanes>{};
      COVEY_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (gates != nullptr) gradient[i] = gated(gradient[i], gate[i]);
        if (choice[i] != position) gradient[i] = 0;
      }
    }
    store(out + offset, gradient);
  });
}

COVEY_KERNEL(max_pool, PoolArguments<MaxPool>, kThreads, 4) {
  if (args.lanes == 4) {
    pool<4>(args);
  } else {
    pool<1>(args);
  }
}

COVEY_KERNEL(max_pool_gradient, PoolArguments<MaxPoolGradient>, kThreads, 4) {
  if (args.lanes == 4) {
    pool_gradient<4>(args);
  } else {
    pool_gradient<1>(args);
  }
}

}  // namespace covey::cuda
