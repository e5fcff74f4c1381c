// What several algorithms need to know of how a client steps.
#pragma once

#include <cmath>

#include "job/job.h"

namespace covey {

// How far SGD moves in so many steps along a gradient of 1, over the learning rate.
inline double distance_of_steps(double steps, double momentum) {
  return (steps - momentum * (1 - std::pow(momentum, steps)) / (1 - momentum)) / (1 - momentum);
}

inline void require_local_sgd(const Job& job) {
  if (job.local.optimizer == "sgd") return;
  throw job.error(
      "local.optimizer",
      fmt::format("{} has no measure of the work of '{}'", job.algorithm.name, job.local.optimizer),
      "use sgd, or another algorithm");
}

}  // namespace covey
