// The kernels that start clients, inspect their updates and sum them.
#include <algorithm>

#include "engine/cpu/kernels.h"
#include "engine/factors.h"

namespace covey::cpu {

void run(const StartClient& op, const Context& context) {
  std::copy_n(context.cursor.at(op.global), op.count, context.cursor.at(op.local));
  for (const Ref& moment : {op.velocity, op.variance}) {
    if (moment.base != nullptr) std::fill_n(context.cursor.at(moment), op.count, 0.0F);
  }
}

void run(const FindPeak& op, const Context& context) {
  const Cursor& cursor = context.cursor;
  uint32_t& peak = context.slot().peaks[op.peak];
  peak = std::max(peak, context.simd.peak(cursor.at(op.values), cursor.at(op.origin),
                                          cursor.size(op.count, context.frame)));
}

void run(const SettleFactors& /*op*/, const Context& context) {
  const Frame& frame = context.frame;
  for (int index = frame.wave.first_counted; index < frame.wave.end_counted; ++index)
    settle_factor(frame.slots[index]);
  add_up_factors(frame);
}

void run(const WeighHistory& op, const Context& context) {
  const Slot& slot = context.slot();
  if (slot.run != context.frame.wave.run) return;
  const float* gradients = context.cursor.at(op.gradients);
  float* weighted = context.cursor.at(op.weighted);
  if (slot.faulty) {
    std::fill_n(context.cursor.at(op.inputs), int64_t{slot.seen} * op.input_width, 0.0F);
    std::fill_n(weighted, int64_t{slot.seen} * op.gradient_width, 0.0F);
    return;
  }
  for (int row = 0; row < slot.seen; ++row) {
    const float weight = slot.factor * context.cursor.age_weight(row, context.frame);
    for (int column = 0; column < op.gradient_width; ++column) *weighted++ = weight * *gradients++;
  }
}

void run(const SumUpdates& op, const Context& context) {
  const Frame& frame = context.frame;
  // Short pieces keep the sum and the global weights in the nearest cache while the clients pass.
  context.thread_pool.share_range(op.stored, 2048, [&](int64_t begin, int64_t end) {
    for (int index = frame.wave.first_counted; index < frame.wave.end_counted; ++index) {
      const Slot& slot = frame.slots[index];
      if (counted_factor(frame, index) == 0) continue;
      const float* local = Cursor{&slot, index, 0}.at(op.local);
      const auto add = [&](int64_t from, int64_t to, float factor) {
        context.simd.add_scaled(op.sum.base + from, factor, local + from, op.global.base + from, to - from);
      };
      const int64_t first_parameter = std::clamp(op.statistics, begin, end);
      add(begin, first_parameter, slot.statistic_factor);
      add(first_parameter, end, slot.factor);
    }
  });
  const float decay = frame.totals[frame.wave.run].decay;
  if (decay == 0) return;
  context.thread_pool.share_range(op.total - op.stored, kPieceFloats, [&](int64_t begin, int64_t end) {
    const int64_t at = op.stored + begin;
    context.simd.add_scaled(op.sum.base + at, decay, op.global.base + at, nullptr, end - begin);
  });
}

}  // namespace covey::cpu
