// How much privacy a number of rounds spends, from the distribution of the privacy loss.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "federation/privacy/loss_distribution.h"

namespace covey {

class Accountant {
 public:
  Accountant(SampledGaussian round, double delta);
  ~Accountant();

  // An upper bound for adding or removing one client, to six digits. It is fastest for successive counts.
  double epsilon(int rounds);

 private:
  class Composition;

  SampledGaussian round_;
  double delta_;
  std::unique_ptr<Composition> composition_;
};

// The least noise multiplier, to four digits, that keeps `rounds` rounds within the target. Empty if even
// kMostNoiseMultiplier does not.
std::optional<double> noise_multiplier_for(double epsilon, double delta, double rate, int rounds,
                                           double pivotal_chance = 0);

// So many uses of one mechanism.
struct PrivacyCharge {
  SampledGaussian mechanism;
  int64_t uses = 0;
};

// An upper bound for all of them together, to six digits.
double epsilon_of_charges(std::span<const PrivacyCharge> charges, double delta);

}  // namespace covey
