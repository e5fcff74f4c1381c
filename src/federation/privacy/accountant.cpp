#include "federation/privacy/accountant.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <kissfft/kissfft.hh>

#include "job/server_spec.h"

namespace covey {
namespace {

// Of delta, for each tail that is cut off. All are charged to it.
constexpr double kTailShare = 1e-4;

// Also charged to delta: well above what rounding in the transforms can hide.
constexpr double kRoundingAllowance = 1e-13;

// A grid overstates epsilon by about (step / deviation of one round's loss)² / 12.
constexpr double kStepsPerDeviation = 8;
constexpr double kFinestStep = 1e-9;

// Powers are built up by products, and found afresh this often so that rounding cannot grow.
constexpr int kLongestProduct = 64;
constexpr double kNegligible = 1e-30;

template <class T>
using Complexes = std::vector<std::complex<T>>;

double rounded_up(double value, int digits) {
  if (value <= 0) return 0;
  // Powers of ten are exact, and their inverses are not.
  const int places = digits - 1 - static_cast<int>(std::floor(std::log10(value)));
  const double scale = std::pow(10.0, std::abs(places));
  return places >= 0 ? std::ceil(value * scale) / scale : std::ceil(value / scale) * scale;
}

// A sum of losses is a convolution, which in the Fourier domain is a power. The masses are real, so only the
// frequencies up to half of `size` are kept: the others are their conjugates.
class LossSpectrum {
 public:
  LossSpectrum() = default;

  // The transform of `size` real numbers takes a plan of half that size.
  LossSpectrum(const LossDistribution& loss, const kissfft<long double>& half_plan, size_t size)
      : logarithm_(size / 2 + 1), power_(size / 2 + 1) {
    std::vector<long double> masses(size);
    for (size_t i = 0; i < loss.masses.size(); ++i) masses[(loss.first + i) % size] += loss.masses[i];
    half_plan.transform_real(masses.data(), logarithm_.data());
    // It packs the highest frequency with the lowest, since both are real.
    logarithm_.back() = logarithm_.front().imag();
    logarithm_.front().imag(0);
    base_.assign(logarithm_.begin(), logarithm_.end());
    for (auto& value : logarithm_) value = {std::log(std::norm(value)) / 2, std::arg(value)};
  }

  // The same bytes whatever was asked for before.
  const Complexes<double>& power(int rounds) {
    const int anchor = std::max(1, rounds - rounds % kLongestProduct);
    if (rounds_ < anchor || rounds_ > rounds) start_at(anchor);
    for (; rounds_ < rounds; ++rounds_) {
      for (size_t i = 0; i < power_.size(); ++i) power_[i] *= base_[i];
    }
    return power_;
  }

 private:
  void start_at(int rounds) {
    const long double exponent = rounds;
    const long double least = std::log(kNegligible) / exponent;
    for (size_t i = 0; i < power_.size(); ++i) {
      power_[i] = logarithm_[i].real() < least ? 0 : std::exp(logarithm_[i] * exponent);
    }
    rounds_ = rounds;
  }

  Complexes<long double> logarithm_;  // a power multiplies its error by the number of rounds
  Complexes<double> base_;
  Complexes<double> power_;
  int rounds_ = 0;
};

}  // namespace

// A grid for counts of rounds above half of `horizon` and up to it. The grid is a circle, wide enough for
// all but the tails of their summed loss.
class Accountant::Composition {
 public:
  Composition(const SampledGaussian& round, double delta, int64_t horizon)
      : delta_(delta), horizon_(horizon) {
    const size_t size = std::bit_ceil(static_cast<size_t>(fit_grid(round)));
    const kissfft<long double> exact(size / 2, false);
    for (Side& side : sides_) side.spectrum = LossSpectrum(side.loss, exact, size);
    inverse_ = kissfft<double>(size, true);
    spectra_.resize(size);
    masses_.resize(size);
  }

  int64_t horizon() const { return horizon_; }

  double epsilon(int rounds) {
    // Both distributions are real, so one transform brings back the two.
    const auto& removed = sides_[0].spectrum.power(rounds);
    const auto& added = sides_[1].spectrum.power(rounds);
    for (size_t i = 0; i < removed.size(); ++i) {
      const std::complex<double> turned{-added[i].imag(), added[i].real()};
      spectra_[i] = removed[i] + turned;
      if (i > 0) spectra_[spectra_.size() - i] = std::conj(removed[i] - turned);
    }
    inverse_.transform(spectra_.data(), masses_.data());
    return std::max(epsilon_of(sides_[0], rounds), epsilon_of(sides_[1], rounds));
  }

 private:
  struct Side {
    Neighbour neighbour;
    LossDistribution loss = {};
    int64_t top = 0;  // of the summed loss, in grid steps
    LossSpectrum spectrum = {};
  };

  // Chooses the step, and returns how many points the circle needs.
  int64_t fit_grid(const SampledGaussian& round) {
    const double tail = kTailShare * delta_;
    const double round_tail = tail / static_cast<double>(horizon_);
    const double root = std::sqrt(static_cast<double>(horizon_));
    // More points are needed only where rare, large losses decide epsilon, and a coarser step loses little.
    const auto most_points = std::bit_ceil(static_cast<uint64_t>(std::clamp(160 * root, 0x1p15, 0x1p20)));
    const LossRange range = loss_range(round, Neighbour::Removed, round_tail);
    step_ = std::max({loss_deviation(round) / std::max(kStepsPerDeviation, 64 / root),
                      (range.high - range.low) / static_cast<double>(most_points), kFinestStep});
    while (true) {
      int64_t points = 4;
      for (Side& side : sides_) {
        side.loss = discretize(round, side.neighbour, step_, round_tail);
        const int64_t fewest = horizon_ / 2 + 1;
        side.top = std::max(side.loss.upper_bound(fewest, tail), side.loss.upper_bound(horizon_, tail));
        const int64_t bottom =
            std::min(side.loss.lower_bound(fewest, tail), side.loss.lower_bound(horizon_, tail));
        points = std::max(points, side.top - bottom + 1);
      }
      const double excess = static_cast<double>(points) / static_cast<double>(most_points);
      // No step is coarse enough for a loss that drifts over billions of rounds.
      if (excess <= 1 || step_ > range.high - range.low) return points;
      step_ *= 1.05 * excess;
    }
  }

  // Delta at epsilon is the mean of 1 - exp(epsilon - loss) over the losses above it. It rises as the walk
  // comes down from the top.
  double epsilon_of(const Side& side, int rounds) const {
    const auto size = std::ssize(masses_);
    // Mass above the top has wrapped to the bottom. Mass that wraps the other way only raises epsilon.
    const double spare = (1 - kTailShare) * delta_ - rounds * side.loss.infinite_mass - kRoundingAllowance;
    const double allowed = spare * static_cast<double>(size);
    const double decay = std::exp(-step_);
    double above = 0;
    double discounted = 0;
    int64_t point = side.top;
    for (; point > std::max<int64_t>(0, side.top - size); --point) {
      const std::complex<double> both = masses_[point & (size - 1)];
      const double mass = side.neighbour == Neighbour::Removed ? both.real() : both.imag();
      above += mass;
      discounted = discounted * decay + mass;
      if (above - discounted * decay > allowed) {
        return step_ * static_cast<double>(point) + std::log((above - allowed) / discounted);
      }
    }
    return step_ * static_cast<double>(point);
  }

  double delta_;
  int64_t horizon_;
  double step_ = 0;
  std::array<Side, 2> sides_{Side{Neighbour::Removed}, Side{Neighbour::Added}};
  kissfft<double> inverse_{1, true};
  Complexes<double> spectra_;
  Complexes<double> masses_;  // times their count
};

Accountant::Accountant(SampledGaussian round, double delta) : round_(round), delta_(delta) {}

Accountant::~Accountant() = default;

double Accountant::epsilon(int rounds) {
  if (rounds == 0) return 0;
  const auto horizon = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rounds)));
  if (!composition_ || composition_->horizon() != horizon) {
    composition_ = std::make_unique<Composition>(round_, delta_, horizon);
  }
  return rounded_up(composition_->epsilon(rounds), 6);
}

std::optional<double> noise_multiplier_for(double epsilon, double delta, double rate, int rounds) {
  const auto suffices = [&](double multiplier) {
    return Accountant({multiplier, rate}, delta).epsilon(rounds) <= epsilon;
  };
  double low = kLeastNoiseMultiplier;
  double high = kMostNoiseMultiplier;
  if (!suffices(high)) return std::nullopt;
  while (true) {
    const double middle = rounded_up(std::sqrt(low * high), 4);
    if (middle <= low || middle >= high) return high;
    (suffices(middle) ? high : low) = middle;
  }
}

}  // namespace covey
