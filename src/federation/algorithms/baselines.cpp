// The two reference lines of a study. Neither changes a round: app/ makes every tensor personal for the
// first, and merges the clients for the second.
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class Baseline final : public Algorithm {
 public:
  explicit Baseline(const Job& job) {
    if (job.role != JobRole::Simulation && job.algorithm.name == kPooled) {
      throw job.error("algorithm",
                      "pooled trains on all the data in one place, and here it stays at the sites",
                      "use `covey run`");
    }
  }

  AlgorithmTraits traits() const override { return {.allows_forecast = true, .allows_masking = true}; }
};

}  // namespace

NamedAlgorithm alone() {
  return {{kAlone, "A reference: each client trains by itself."}, make_part<Baseline>};
}

NamedAlgorithm pooled() {
  return {{kPooled, "A reference: one client has all the data."}, make_part<Baseline>};
}

}  // namespace covey
