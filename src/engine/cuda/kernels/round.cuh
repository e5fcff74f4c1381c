// The kernels that start and advance clients, inspect and sum their updates, and step the server.
// Counts of weights are multiples of four.
#pragma once

#include "engine/cuda/kernels/pack.cuh"
#include "engine/factors.h"
#include "engine/server_step.h"

namespace covey::cuda {

COVEY_KERNEL(start_client, Arguments<StartClient>, kThreads, 4) {
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  float* local = cursor.at(args.op.local);
  float* velocity = cursor.at(args.op.velocity);
  float* variance = cursor.at(args.op.variance);
  for (int64_t at = int64_t{4} * first_item(); at < args.op.count; at += int64_t{4} * item_stride()) {
    store(local + at, load<4>(cursor.at(args.op.global) + at));
    if (velocity != nullptr) store(velocity + at, Pack<4>{});
    if (variance != nullptr) store(variance + at, Pack<4>{});
  }
}

// Ends every step, so that one graph serves them all.
COVEY_KERNEL(advance_clients, AdvanceArguments, kThreads, 4) {
  for (int index = first_item(); index < args.slots; index += item_stride()) {
    advance(args.frame.slots[index], args.frame.batch);
  }
}

COVEY_KERNEL(find_peak, Arguments<FindPeak>, kThreads, 4) {
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const float* values = cursor.at(args.op.values);
  const float* origin = cursor.at(args.op.origin);
  const int count = cursor.size(args.op.count, args.frame);
  uint32_t peak = 0;
  for (int at = first_item(); at < count; at += item_stride()) {
    peak = larger(peak, hw::bits_of(origin != nullptr ? values[at] - origin[at] : values[at]) & 0x7fffffffU);
  }
  for (int bits = kWarp / 2; bits > 0; bits /= 2) peak = larger(peak, hw::shuffle_xor(peak, bits));
  // An integer maximum is the same in any order.
  if (hw::thread() % kWarp == 0) hw::atomic_max(&args.frame.slots[cursor.index].peaks[args.op.peak], peak);
}

// One block.
COVEY_KERNEL(settle_factors, Arguments<SettleFactors>, kThreads, 1) {
  const Frame& frame = args.frame;
  for (int index = frame.wave.first_counted + hw::thread(); index < frame.wave.end_counted;
       index += kThreads) {
    settle_factor(frame.slots[index]);
  }
  hw::barrier();
  if (hw::thread() == 0) add_up_factors(frame);
}

COVEY_KERNEL(weigh_history, Arguments<WeighHistory>, kThreads, 4) {
  const WeighHistory& op = args.op;
  const Cursor cursor = cursor_of(args.frame, hw::block_y());
  const Slot& slot = *cursor.slot;
  if (slot.run != args.frame.wave.run) return;
  const float* gradients = cursor.at(op.gradients);
  float* weighted = cursor.at(op.weighted);
  for (int at = first_item(); at < slot.seen * op.gradient_width; at += item_stride()) {
    weighted[at] =
        slot.faulty ? 0 : slot.factor * cursor.age_weight(at / op.gradient_width, args.frame) * gradients[at];
  }
  if (!slot.faulty) return;
  for (int at = first_item(); at < slot.seen * op.input_width; at += item_stride()) {
    cursor.at(op.inputs)[at] = 0;
  }
}

COVEY_KERNEL(sum_updates, Arguments<SumUpdates>, kThreads, 4) {
  const SumUpdates& op = args.op;
  const WaveShare& wave = args.frame.wave;
  const float decay = args.frame.totals[wave.run].decay;
  const int64_t count = decay == 0 ? op.stored : op.total;
  for (int64_t at = first_item(); at < count; at += item_stride()) {
    const float global = op.global.base[at];
    float sum = op.sum.base[at];
    if (at >= op.stored) sum += decay * global;
    // A choice of values, not a branch, so that the loads of several clients can be in flight at once.
    for (int index = wave.first_counted; index < (at < op.stored ? wave.end_counted : 0); ++index) {
      float factor = counted_factor(args.frame, index);
      if (at < op.statistics && factor != 0) factor = args.frame.slots[index].statistic_factor;
      sum += factor * (factor != 0 ? op.local.base[index * op.local.stride + at] - global : 0);
    }
    op.sum.base[at] = sum;
  }
}

COVEY_KERNEL(step_server, ServerStep, kThreads, 4) {
  ServerStep step = args;
  if (step.totals != nullptr) {
    if (step.totals->weight == 0) return;
    step.scale = static_cast<float>(1 / step.totals->weight);
  }
  for (int64_t at = first_item(); at < step.count; at += item_stride()) apply_server_step(step, at);
}

}  // namespace covey::cuda
