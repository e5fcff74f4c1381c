// Which neighbouring instructions a GPU runs as one launch, since a small kernel costs more to start than to
// run. A group's blocks go at their own pace, so its buffers must not share memory with one another.
#pragma once

#include <span>
#include <vector>

#include "model/instructions.h"

namespace covey {

// One instruction; or the stages of a norm that pools within an image; or short sums.
using LaunchGroup = std::span<const Instruction>;

std::vector<LaunchGroup> launch_groups(std::span<const Instruction> program, int batch);

// For a group of several instructions.
const char* joined_kernel(LaunchGroup group);

// Whether it adds up columns that are too short to cut into parts, and depends on no earlier such sum.
bool is_short_sum(const Instruction& instruction, int batch);

}  // namespace covey
