// What one launch asks of a GPU, worked out from its shapes.
#pragma once

#include <string>

#include "engine/cuda/matmul_launch.h"
#include "engine/launch_groups.h"
#include "engine/plan.h"

namespace covey::cuda {

// Bytes count each array once for each launch that reads it, and once for each that writes it. That is what
// memory would serve if caches held everything within a launch, and nothing between two.
struct Cost {
  double operations = 0;    // of matrix products and depthwise convolutions; a multiply-add is two
  double own_bytes = 0;     // that are the client's own
  double shared_bytes = 0;  // that all of a run's clients share
};

// For one client at its present step or, for an instruction that runs once for a wave, for the wave.
Cost cost_of(LaunchGroup group, const Plan& plan, const Slot& slot, const Frame& frame);

struct LaunchName {
  std::string kernel;
  std::string sizes;  // the largest, for one client
  int launches = 1;
};

LaunchName name_of(LaunchGroup group, const Coverage& coverage, const Tuning& tuning);

}  // namespace covey::cuda
