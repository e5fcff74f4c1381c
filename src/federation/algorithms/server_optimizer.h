// From a job's server settings to what a device needs for its steps.
#pragma once

#include <string>
#include <vector>

#include "federation/trainer.h"

namespace covey {

// None for plain SGD, its velocity with momentum, and m then v for the adaptive rules.
std::vector<OptimizerState> optimizer_states(const ServerSpec& server);

// For the optimiser's step number `step`, counted from 1.
ServerRule server_rule(const ServerSpec& server, int step);

}  // namespace covey
