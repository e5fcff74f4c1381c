// The server optimisers, written once for every device.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace covey {

struct ServerRule {
  enum class Kind { Sgd, Adam, Yogi, Adagrad };

  float lr = 1;        // with any bias correction
  float momentum = 0;  // beta1 for the adaptive rules
  Kind kind = Kind::Sgd;
  float beta2 = 0;
  float tau = 0;

  // 1 - beta1 and 1 - beta2, which float32 would lose digits of in subtracting.
  float gain1 = 0;
  float gain2 = 0;

  double direction_scale = 1;  // applied by whoever divides the sum
};

// These move one weight along `direction`, the combined update, and return it.

COVEY_PORTABLE float sgd_step(const ServerRule& rule, float direction, float weight, float& velocity) {
  velocity = rule.momentum * velocity + direction;
  return weight + rule.lr * velocity;
}

// The rules of Reddi et al., "Adaptive Federated Optimization".
COVEY_PORTABLE float adaptive_step(const ServerRule& rule, float direction, float weight, float& m,
                                   float& v) {
  const float square = direction * direction;
  m = rule.momentum * m + rule.gain1 * direction;
  if (rule.kind == ServerRule::Kind::Adam) {
    v = rule.beta2 * v + rule.gain2 * square;
  } else if (rule.kind == ServerRule::Kind::Yogi) {
    const float sign = v > square ? 1.0F : v < square ? -1.0F : 0.0F;
    v -= rule.gain2 * square * sign;
  } else {
    v += square;
  }
  return weight + rule.lr * m / (sqrtf(v) + rule.tau);
}

}  // namespace covey
