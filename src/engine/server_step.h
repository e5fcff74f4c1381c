// The server's step as a kernel's argument.
#pragma once

#include <cstdint>

#include "federation/server_rule.h"

namespace covey {

struct ServerStep {
  ServerRule rule;
  float scale = 0;
  float* weights = nullptr;
  float* sum = nullptr;       // cleared by the step
  float* velocity = nullptr;  // null without momentum
  int64_t count = 0;
};

COVEY_PORTABLE void apply_server_step(const ServerStep& step, int64_t index) {
  float velocity = step.velocity != nullptr ? step.velocity[index] : 0;
  step.weights[index] = server_step(step.rule, step.scale * step.sum[index], step.weights[index], velocity);
  if (step.velocity != nullptr) step.velocity[index] = velocity;
  step.sum[index] = 0;
}

}  // namespace covey
