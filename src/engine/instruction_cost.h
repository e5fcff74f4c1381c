// What one launch asks of a device, worked out from its shapes.
#pragma once

#include <span>

#include "engine/plan.h"

namespace covey {

// Bytes count each array once for each launch that reads it, and once for each that writes it. That is what
// memory would serve if caches held everything within a launch, and nothing between two.
struct Cost {
  double operations = 0;    // of matrix products and depthwise convolutions; a multiply-add is two
  double own_bytes = 0;     // that are the client's own
  double shared_bytes = 0;  // that all of a run's clients share
};

// For one client at its present step or, for an instruction that runs once for a wave, for the wave.
Cost cost_of(std::span<const Instruction> launch, const Plan& plan, const Slot& slot, const Frame& frame);

// The size of the whole array that the Ref points into, as that client has it.
int64_t floats_in(const Ref& ref, const Plan& plan, const Slot& slot, const Frame& frame);

}  // namespace covey
