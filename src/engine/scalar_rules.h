// Arithmetic that both back ends share. `V` is float, or on the CPU a vector of floats. Each rule lets a NaN
// through, so that a diverged client is seen.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/philox.h"
#include "engine/elementary.h"
#include "engine/frame.h"

namespace covey {

template <class V>
COVEY_PORTABLE V relu_of(V value) {
  return value < 0 ? V{} : value;
}

template <class V>
COVEY_PORTABLE V gated(V value, V gate) {
  return gate <= 0 ? V{} : value;
}

// One turn of a running maximum. The first of equal values wins, as in PyTorch.
template <class V>
COVEY_PORTABLE void keep_larger(V value, float position, V& best, V& choice) {
  const auto wins = (value > best) | (value != value);  // NOLINT(misc-redundant-expression): true for a NaN
  best = wins ? value : best;
  choice = wins ? V{} + position : choice;
}

template <class V>
COVEY_PORTABLE V where_chosen(V value, V choice, float position) {
  return choice == position ? value : V{};
}

// PyTorch's SGD, with the pull added to the gradient. Returns the new weight.
template <class V>
COVEY_PORTABLE V sgd_step(const LocalRule& rule, V gradient, V weight, V anchor, V& velocity) {
  velocity = velocity * rule.momentum + gradient + weight * rule.weight_decay + (weight - anchor) * rule.pull;
  return weight - velocity * rule.lr;
}

// Dropout's draws for elements 4 * group to 4 * group + 3 of the batch.
COVEY_PORTABLE RandomBlock dropout_draws(const Slot& slot, int ordinal, int group) {
  return random_block(slot.dropout_key, group, slot.step, ordinal, 0);
}

// The draws that crop and flip one row of the batch.
COVEY_PORTABLE RandomBlock crop_draws(const Slot& slot, int row) {
  return random_block(slot.dropout_key, row, slot.step, 0, 1);
}

// What dropout multiplies an element by.
COVEY_PORTABLE float dropout_factor(uint32_t draw, float rate) {
  const float kept = 1 / (1 - rate);
  return static_cast<float>(draw >= static_cast<uint32_t>(rate * 0x1p32F)) * kept;
}

}  // namespace covey
