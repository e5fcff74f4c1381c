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
struct FourElements {
  const Cursor& cursor;
  int group;
  int count;  // of all the batch's elements
  bool is_aligned;

  COVEY_DEVICE Pack<4> read(const Ref& ref) const {
    const float* source = cursor.at(ref) + 4 * group;
    if (is_aligned) return load<4>(source);
    Pack<4> values{};
    COVEY_UNROLL
    for (int i = 0; i < 4; ++i) values[i] = 4 * group + i < count ? source[i] : 0;
    return values;
  }

  COVEY_DEVICE void write(const Ref& ref, const Pack<4>& values) const {
    float* target = cursor.at(ref) + 4 * group;
    if (is_aligned) return store(target, values);
    COVEY_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * group + i < count) target[i] = values[i];
    }
  }

  COVEY_DEVICE Pack<4> apply(const Pointwise& op, Pack<4> values) const {
    using Function = Pointwise::Function;
    const Pack<4> others = op.other.base != nullptr ? read(op.other) : Pack<4>{};
    if (op.function == Function::Relu) return relu_of(values);
    if (op.function == Function::Gate) return gated(values, others);
    if (op.function == Function::Add) return values * op.curve.a + others * op.curve.b;
    if (op.function == Function::Multiply) return values * others;
    if (op.function == Function::Curve) {
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = curve_value(op.curve.kind, op.curve.a, op.curve.b, values[i]);
    } else if (op.function == Function::Slope) {
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] *= curve_slope(op.curve.kind, op.curve.a, op.curve.b, others[i]);
    } else {
      const RandomBlock draws = dropout_draws(*cursor.slot, op.ordinal, group);
      COVEY_UNROLL
      for (int i = 0; i < 4; ++i) values[i] *= dropout_factor(draws.words[i], op.rate);
      if (op.other.base != nullptr) values = gated(values, others);
    }
    return values;
  }
};

COVEY_DEVICE void run_links(const Frame& frame, const Pointwise* links, int link_count) {
  const Cursor cursor = cursor_of(frame, hw::block_y());
  const int count = cursor.size(links[0].images, frame) * links[0].width;
  for (int group = first_item(); group < ceil_div(count, 4); group += item_stride()) {
    const FourElements elements{cursor, group, count, links[0].width % 4 == 0};
    Pack<4> values = elements.read(links[0].in);
    for (int link = 0; link < link_count; ++link) {
      values = elements.apply(links[link], values);
      if (links[link].out.base != nullptr) elements.write(links[link].out, values);
    }
  }
}

COVEY_KERNEL(pointwise, Arguments<Pointwise>, kThreads, 4) {
  run_links(args.frame, &args.op, 1);
}

COVEY_KERNEL(chain, Arguments<Chain>, kThreads, 3) {
  run_links(args.frame, args.op.links, args.op.count);
}

}  // namespace covey::cuda
