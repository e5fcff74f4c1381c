// Which neighbouring instructions a GPU may run as one launch, since a small kernel costs more to start than
// to run. A group's blocks go at their own pace, so its buffers must not share memory with one another.
#pragma once

#include <span>
#include <vector>

#include "engine/launch_limits.h"
#include "engine/switches.h"

namespace covey {

struct LaunchGroup {
  enum class Kind {
    Single,
    ShortSums,
    ImageStages,      // a norm that pools within an image, and its neighbours that keep to one too
    ProductWithSums,  // a weight's gradient and its bias's, which read the same array
    Pair,             // the two products of a factored layer that do not wait for each other
  };

  Kind kind = Kind::Single;
  std::span<const Instruction> instructions;
};

std::vector<LaunchGroup> launch_groups(std::span<const Instruction> program, int batch,
                                       const Switches& switches);

// Whether it adds up columns that are too short to cut into parts, and depends on no earlier such sum.
bool is_short_sum(const Instruction& instruction, int batch);

// Whether all that it makes is a weight's gradient, or a step along one. Nothing in its step waits for that.
bool makes_weight_gradient(const Instruction& instruction);

}  // namespace covey
