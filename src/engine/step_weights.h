// SGD is linear in the starting weights and in the gradients, with momentum, weight decay and a pull too.
// These are its coefficients, which let a factored layer stand for weights that it never stores.
#pragma once

#include <vector>

#include "engine/frame.h"

namespace covey {

struct StepWeights {
  std::vector<float> age;    // [a]: the weight of a gradient taken a steps ago
  std::vector<float> base;   // [t]: the weight of the starting weights after t steps
  std::vector<float> decay;  // [t]: base - 1, without the rounding of that subtraction
  float largest_age = 0;     // in magnitude

  StepWeights() = default;
  StepWeights(const LocalRule& rule, int steps);
};

}  // namespace covey
