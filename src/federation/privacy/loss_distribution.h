// The distribution of one round's privacy loss, on a grid and never understated.
#pragma once

#include <cstdint>
#include <vector>

namespace covey {

// A sum of updates of norm at most 1, each present with probability `rate`, plus Gaussian noise.
struct SampledGaussian {
  double deviation = 1;
  double rate = 1;
  double pivotal_chance = 0;  // that one update brings `kPivotalUpdates` into the sum, and not just itself
};

constexpr int kPivotalUpdates = 3;

// The loss compares a population with the same one after a client is removed, or added.
enum class Neighbour { Removed, Added };

struct LossDistribution {
  int64_t first = 0;  // masses[i] is at a loss of first + i grid steps
  std::vector<double> masses;
  double infinite_mass = 0;

  // A sum of `rounds` losses is above, or below, this many grid steps with probability at most `tail`.
  int64_t upper_bound(int64_t rounds, double tail) const;
  int64_t lower_bound(int64_t rounds, double tail) const;
};

struct LossRange {
  double low = 0;
  double high = 0;
};

// The loss is beyond each end with probability at most `tail`.
LossRange loss_range(const SampledGaussian& round, Neighbour neighbour, double tail);

// With a client removed. It sets the scale of a grid.
double loss_deviation(const SampledGaussian& round);

// By the method of Doroshenko et al., "Connect the Dots": its delta is exact at each grid point, and too
// large between them, and it stays too large under composition.
LossDistribution discretize(const SampledGaussian& round, Neighbour neighbour, double step, double tail);

}  // namespace covey
