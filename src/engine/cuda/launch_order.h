// Which of a step's launches must wait for which. The rest may run side by side.
#pragma once

#include "engine/cuda/launches.h"
#include "engine/plan.h"

namespace covey::cuda {

// For each launch, the earlier ones that it follows directly.
using Dependencies = std::vector<std::vector<size_t>>;

// Two launches are ordered if either writes memory that the other touches.
Dependencies dependencies_of(const Launches& launches, const Plan& plan);

Dependencies one_after_another(size_t launches);

}  // namespace covey::cuda
