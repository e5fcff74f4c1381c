// Runs a scenario under many schedules. COVEY_SEEDS=COUNT or COUNT,FIRST chooses which.
#pragma once

#include <functional>
#include <string>

#include "protocol/fakes/toy_training.h"

namespace covey::testing {

// What a seed chooses besides its faults.
struct Scenario {
  int clients = 3;
  bool waits_for_all = true;  // or else for a majority
  bool is_variant = false;    // each test says what that means

  Counted only = {};  // as `toy_examples` has it

  int quorum() const { return waits_for_all ? clients : clients / 2 + 1; }

  // As YAML.
  std::string round_keys(int deadline_seconds) const;
};

struct Result {
  std::string model;
  Counted counted;
};

// Under each schedule, the model must have the bytes of an undisturbed run. Where the quorum is all, that run
// drops no one, and otherwise it drops the same clients from the same rounds.
void expect_same_model_under_faults(const std::function<Result(Schedule&, const Scenario&)>& run);

}  // namespace covey::testing
