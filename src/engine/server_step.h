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
  const float direction = step.scale * step.sum[index];
  step.sum[index] = 0;
  // One test of the pointer: with two, nvcc 12.2's optimiser never finishes.
  if (step.velocity != nullptr) {
    step.weights[index] = server_step(step.rule, direction, step.weights[index], step.velocity[index]);
  } else {
    float none = 0;
    step.weights[index] = server_step(step.rule, direction, step.weights[index], none);
  }
}

}  // namespace covey
