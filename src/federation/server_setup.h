// What a run's server is given before its first round.
#pragma once

#include "federation/privacy/privacy.h"

namespace covey {

// What a checkpoint keeps of the server, besides the model's state.
struct ServerSetup {
  int optimizer_start = 0;  // the round after which the optimiser's state began
  std::optional<PrivateSetup> privacy = {};
};

struct ServerContext {
  ServerSetup setup;
  int population = 0;
  int cohort = 0;   // clients in a round; under privacy, on average
  int threads = 1;  // for work on the host
  std::vector<ChangingTensor> tensors = {};
  Trainer* trainer = nullptr;
};

}  // namespace covey
