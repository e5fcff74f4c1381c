// The kernels that make each output from one input.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/curves.h"

namespace covey::cuda {

COVEY_KERNEL(gather, Arguments<Gather>, kThreads, 4) {
  const Frame& frame = args.frame;
  const Cursor cursor = cursor_of(frame, hw::block_y());
  float* out = cursor.at(args.op.out);
  const int count = cursor.slot->rows * args.op.width;
  for (int item = first_item(); item < count; item += item_stride()) {
    const int column = item % args.op.width;
    const int channel = column % args.op.channels;
    const int64_t at = int64_t{cursor.example(item / args.op.width, frame)} * args.op.width + column;
    const float value = frame.is_uint8 ? static_cast<float>(static_cast<const uint8_t*>(frame.values)[at])
                                       : static_cast<const float*>(frame.values)[at];
    out[item] = value * frame.scale[channel] + frame.shift[channel];
  }
}

// A thread takes four elements, which is what one block of random bits covers.
COVEY_KERNEL(pointwise, Arguments<Pointwise>, kThreads, 4) {
  const Pointwise& op = args.op;
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const int count = cursor.size(op.images, args.frame) * op.width;
  for (int group = first_item(); group < ceil_div(count, 4); group += item_stride()) {
    const int start = 4 * group;
    const auto read = [&](const Ref& ref) {
      const float* source = cursor.at(ref) + start;
      if (op.width % 4 == 0) return load<4>(source);
      Pack<4> values{};
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = start + i < count ? source[i] : 0;
      return values;
    };
    Pack<4> values = read(op.in);
    if (op.function == Pointwise::Function::Relu) {
      values = relu_of(values);
    } else if (op.function == Pointwise::Function::Gate) {
      values = gated(values, read(op.other));
    } else if (op.function == Pointwise::Function::Curve) {
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = curve_value(op.curve.kind, op.curve.a, op.curve.b, values[i]);
    } else if (op.function == Pointwise::Function::Slope) {
      const Pack<4> inputs = read(op.other);
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] *= curve_slope(op.curve.kind, op.curve.a, op.curve.b, inputs[i]);
    } else {
      const RandomBlock draws = dropout_draws(*cursor.slot, op.ordinal, group);
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] *= dropout_factor(draws.words[i], op.rate);
      if (op.other.base != nullptr) values = gated(values, read(op.other));
    }
    float* out = cursor.at(op.out) + start;
    if (op.width % 4 == 0) {
      store(out, values);
      continue;
    }
    COVEY_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (start + i < count) out[i] = values[i];
    }
  }
}

}  // namespace covey::cuda
