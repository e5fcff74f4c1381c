// The server optimiser, written once for every device.
#pragma once

#include "base/portable.h"

namespace covey {

struct ServerRule {
  float lr = 1;
  float momentum = 0;
};

// Moves one weight along `direction`, the mean update, and returns it.
COVEY_PORTABLE float server_step(const ServerRule& rule, float direction, float weight, float& velocity) {
  velocity = rule.momentum * velocity + direction;
  return weight + rule.lr * velocity;
}

}  // namespace covey
