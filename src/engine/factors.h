// Which trained clients count, and for how much. The device and the host both apply these rules, so the
// device need not wait for the host's answer.
#pragma once

#include <cfloat>
#include <cstring>

#include "engine/frame.h"

namespace covey {

COVEY_PORTABLE double peak_of(const Slot& slot, FindPeak::Peak which) {
  float peak = 0;
  memcpy(&peak, &slot.peaks[which], sizeof peak);
  return peak;
}

COVEY_PORTABLE bool is_faulty(const Slot& slot) {
  const auto within = [](double value, double limit) { return -limit <= value && value <= limit; };
  // A factored layer's update is never formed, so it counts as finite only if it could not overflow.
  const double factored_bound = peak_of(slot, FindPeak::kKeptInput) * peak_of(slot, FindPeak::kKeptGradient) *
                                slot.largest_age * slot.seen;
  return slot.stray_index || !within(peak_of(slot, FindPeak::kUpdate), FLT_MAX) ||
         !within(factored_bound, FLT_MAX) || !within(slot.decay, FLT_MAX) || !within(slot.loss_sum, DBL_MAX);
}

COVEY_PORTABLE void settle_factor(Slot& slot) {
  slot.faulty = is_faulty(slot);
  if (slot.faulty) slot.factor = 0;
}

// A slot's factor in the sum that is being taken.
COVEY_PORTABLE float counted_factor(const Frame& frame, int index) {
  return frame.slots[index].run == frame.wave.run ? frame.slots[index].factor : 0;
}

COVEY_PORTABLE void add_up_factors(const Frame& frame) {
  double weight = 0;
  double decay = 0;
  for (int index = frame.wave.first_counted; index < frame.wave.end_counted; ++index) {
    const double factor = counted_factor(frame, index);
    const float own_decay = frame.slots[index].decay;
    weight += factor;
    decay += factor * (factor != 0 ? own_decay : 0);
  }
  frame.totals[frame.wave.run] = {weight, static_cast<float>(decay)};
}

}  // namespace covey
