#include "federation/privacy/loss_distribution.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace covey {
namespace {

// With little noise, likelihood ratios pass the range of a double.
using Real = long double;

// The output is N(0, deviation²) without the client. With it, that is shifted by 1 with probability `rate`.
// This is the logarithm of the ratio of the two densities, and rises with the output.
Real log_ratio(const SampledGaussian& round, Real output) {
  return std::log(1 - Real{round.rate} +
                  round.rate * std::exp((output - 0.5L) / round.deviation / round.deviation));
}

Real output_at(const SampledGaussian& round, Real log_ratio) {
  const Real shifted_share = (std::exp(log_ratio) - (1 - Real{round.rate})) / round.rate;
  return shifted_share > 0 ? std::log(shifted_share) * round.deviation * round.deviation + 0.5L : -HUGE_VALL;
}

// A point on a standard normal. It keeps the smaller tail, so that small masses keep their digits.
struct Cut {
  explicit Cut(Real point)
      : is_high(point > 0), tail(std::erfc(std::abs(point) / std::numbers::sqrt2_v<Real>) / 2) {}

  Real mass_to(const Cut& other) const {
    return is_high == other.is_high ? std::abs(tail - other.tail) : 1 - tail - other.tail;
  }

  bool is_high;
  Real tail;
};

// The output that has a given loss.
struct Boundary {
  Boundary(const SampledGaussian& round, Neighbour neighbour, Real loss)
      : Boundary(round, output_at(round, neighbour == Neighbour::Removed ? loss : -loss)) {}
  Boundary(const SampledGaussian& round, Real output)
      : centred(output / round.deviation), shifted((output - 1) / round.deviation) {}

  Cut centred;
  Cut shifted;
};

struct Chances {
  Real own;
  Real neighbours;
};

Chances chances_between(const SampledGaussian& round, Neighbour neighbour, const Boundary& a,
                        const Boundary& b) {
  const Real without = a.centred.mass_to(b.centred);
  const Real with = (1 - Real{round.rate}) * without + round.rate * a.shifted.mass_to(b.shifted);
  return neighbour == Neighbour::Removed ? Chances{with, without} : Chances{without, with};
}

SampledGaussian when_pivotal(const SampledGaussian& round) {
  return {round.deviation / kPivotalUpdates, round.rate};
}

double pivotal_tail(const SampledGaussian& round, double tail) {
  return std::min(0.5, tail / 2 / round.pivotal_chance);
}

// A standard normal is above this with probability at most `tail`.
double normal_bound(double tail) {
  return std::sqrt(std::max(0.0, -2 * std::log(tail)));
}

// Chernoff's bound, in grid steps, on a sum of losses whose masses are listed upwards to `last`.
template <class Iterator>
int64_t chernoff_bound(Iterator begin, Iterator end, int64_t last, int64_t rounds, double tail) {
  for (; *(end - 1) == 0; --end) --last;
  double below_largest = 0;
  for (int power = -48; power <= 8; ++power) {
    const double slope = std::exp2(power / 2.0);
    const double decay = std::exp(-slope);
    double moment = 0;
    for (Iterator mass = begin; mass != end; ++mass) moment = moment * decay + *mass;
    below_largest =
        std::min(below_largest, (static_cast<double>(rounds) * std::log(moment) - std::log(tail)) / slope);
  }
  return rounds * last + static_cast<int64_t>(std::ceil(below_largest));
}

}  // namespace

int64_t LossDistribution::upper_bound(int64_t rounds, double tail) const {
  return chernoff_bound(masses.begin(), masses.end(), first + std::ssize(masses) - 1, rounds, tail);
}

int64_t LossDistribution::lower_bound(int64_t rounds, double tail) const {
  return -chernoff_bound(masses.rbegin(), masses.rend(), -first, rounds, tail);
}

LossRange loss_range(const SampledGaussian& round, Neighbour neighbour, double tail) {
  if (round.pivotal_chance > 0) {
    const LossRange usual = loss_range({round.deviation, round.rate}, neighbour, tail / 2);
    const LossRange rare = loss_range(when_pivotal(round), neighbour, pivotal_tail(round, tail));
    return {std::min(usual.low, rare.low), std::max(usual.high, rare.high)};
  }
  const auto loss = [&](double output) { return static_cast<double>(log_ratio(round, output)); };
  const double reach = round.deviation * normal_bound(tail);
  if (neighbour == Neighbour::Added) return {-loss(reach), -loss(-reach)};
  const double shifted_reach = 1 + round.deviation * normal_bound(tail / round.rate);
  return {loss(round.rate < 1 ? -reach : 1 - reach), loss(std::max(reach, shifted_reach))};
}

double loss_deviation(const SampledGaussian& round) {
  constexpr double kWidth = 0.1;
  Real mean = 0;
  Real square = 0;
  for (int point = -80; point <= 80; ++point) {
    const double x = point * kWidth;
    const Real mass = kWidth * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    for (const int shift : {0, 1}) {
      const Real share = mass * (shift == 1 ? round.rate : 1 - round.rate);
      const Real loss = log_ratio(round, shift + x * round.deviation);
      mean += share * loss;
      square += share * loss * loss;
    }
  }
  return static_cast<double>(std::sqrt(std::max(0.0L, square - mean * mean)));
}

namespace {

LossDistribution discretize_over(const LossRange& range, const SampledGaussian& round, Neighbour neighbour,
                                 double step) {
  LossDistribution result;
  result.first = static_cast<int64_t>(std::floor(range.low / step));
  const int64_t last = static_cast<int64_t>(std::floor(range.high / step)) + 1;
  const auto boundary = [&](Real loss) { return Boundary(round, neighbour, loss); };

  // Losses off the grid are rounded up: to its first point, or to infinity.
  Boundary low = boundary(Real{step} * result.first);
  result.masses.push_back(
      static_cast<double>(chances_between(round, neighbour, boundary(-HUGE_VALL), low).own));
  const Real ratio_gap = -std::expm1(-Real{step});
  for (int64_t point = result.first; point < last; ++point) {
    const Boundary high = boundary(Real{step} * (point + 1));
    const auto [own, neighbours] = chances_between(round, neighbour, low, high);
    // The one way to share an interval between its ends that keeps its mass under both populations.
    const Real upper = std::clamp((own - std::exp(Real{step} * point) * neighbours) / ratio_gap, 0.0L, own);
    result.masses.back() += static_cast<double>(own - upper);
    result.masses.push_back(static_cast<double>(upper));
    low = high;
  }
  result.infinite_mass = static_cast<double>(chances_between(round, neighbour, low, boundary(HUGE_VALL)).own);
  return result;
}

}  // namespace

LossDistribution discretize(const SampledGaussian& round, Neighbour neighbour, double step, double tail) {
  const LossRange range = loss_range(round, neighbour, tail);
  LossDistribution all = discretize_over(range, round, neighbour, step);
  if (round.pivotal_chance == 0) return all;
  // Whether a client is pivotal does not depend on it, so telling which case holds can only overstate the
  // loss.
  const LossDistribution rare = discretize_over(range, when_pivotal(round), neighbour, step);
  for (size_t point = 0; point < all.masses.size(); ++point)
    all.masses[point] = std::lerp(all.masses[point], rare.masses[point], round.pivotal_chance);
  all.infinite_mass = std::lerp(all.infinite_mass, rare.infinite_mass, round.pivotal_chance);
  return all;
}

}  // namespace covey
