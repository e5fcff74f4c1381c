// The server's step as a kernel's argument.
#pragma once

#include <cstdint>

#include "engine/frame.h"
#include "federation/server_rule.h"

namespace covey {

struct ServerStep {
  ServerRule rule;
  float scale = 0;
  float* weights = nullptr;
  float* sum = nullptr;     // cleared by the step
  float* first = nullptr;   // the velocity or m; null for plain SGD
  float* second = nullptr;  // v; null for any SGD
  int64_t count = 0;

  // For a step that is queued before the host knows its scale. If these weigh nothing, there is no step.
  const FactorTotals* totals = nullptr;
};

COVEY_PORTABLE void apply_server_step(const ServerStep& step, int64_t index) {
  const float direction = step.scale * step.sum[index];
  step.sum[index] = 0;
  float& weight = step.weights[index];
  // One test of each pointer: with two, nvcc 12.2's optimiser never finishes.
  if (step.second != nullptr) {
    weight = adaptive_step(step.rule, direction, weight, step.first[index], step.second[index]);
  } else if (step.first != nullptr) {
    weight = sgd_step(step.rule, direction, weight, step.first[index]);
  } else {
    float none = 0;
    weight = sgd_step(step.rule, direction, weight, none);
  }
}

}  // namespace covey
