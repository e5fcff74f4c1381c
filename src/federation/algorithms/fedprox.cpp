// FedProx (Li et al., 2020): each client is pulled towards the weights that it started from.
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class FedProx final : public Algorithm {
 public:
  explicit FedProx(const Job& job) : mu_(job.local.prox) {}

  AlgorithmTraits traits() const override {
    return {.allows_privacy = true, .allows_forecast = true, .allows_masking = true};
  }

  void gradient(int /*round*/, GradientTerms& terms) const override { terms.pull += mu_; }

 private:
  double mu_;
};

}  // namespace

std::unique_ptr<Algorithm> make_fedprox(const Job& job) {
  return make_part<FedProx>(job);
}

}  // namespace covey
