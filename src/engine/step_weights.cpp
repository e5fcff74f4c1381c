#include "engine/step_weights.h"

#include <algorithm>
#include <cmath>

namespace covey {
namespace {

// How far a weight that starts at `start` has moved after each step, given one gradient at the first step.
std::vector<float> drift(const LocalRule& rule, int steps, double start, double first_gradient) {
  std::vector<float> history{0};
  double moved = 0;
  double velocity = 0;
  for (int step = 0; step < steps; ++step) {
    velocity = rule.momentum * velocity + (step == 0 ? first_gradient : 0) +
               rule.weight_decay * (start + moved) + rule.pull * moved;
    moved -= rule.lr * velocity;
    history.push_back(static_cast<float>(moved));
  }
  return history;
}

}  // namespace

StepWeights::StepWeights(const LocalRule& rule, int steps)
    : age(drift(rule, steps, 0, 1)), decay(drift(rule, steps, 1, 0)) {
  for (const float moved : decay) base.push_back(1 + moved);
  for (const float weight : age) largest_age = std::max(largest_age, std::abs(weight));
}

}  // namespace covey
