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

// Delta at epsilon is the mean of 1 - exp(epsilon - loss) over the losses above it. It rises as the walk
// comes down from the top of a circle of `size` points, whose masses are times that size.
template <class MassAt>
double epsilon_on_circle(MassAt mass_at, int64_t size, int64_t top, double step, double spare_delta) {
  const double allowed = (spare_delta - kRoundingAllowance) * static_cast<double>(size);
  const double decay = std::exp(-step);
  double above = 0;
  double discounted = 0;
  int64_t point = top;
  for (; point > std::max<int64_t>(0, top - size); --point) {
    const double mass = mass_at(point & (size - 1));
    above += mass;
    discounted = discounted * decay + mass;
    if (above - discounted * decay > allowed)
      return step * static_cast<double>(point) + std::log((above - allowed) / discounted);
  }
  return step * static_cast<double>(point);
}

double epsilon_against(Neighbour neighbour, std::span<const PrivacyCharge> charges, double delta) {
  double uses = 0;
  for (const PrivacyCharge& charge : charges) uses += static_cast<double>(charge.uses);
  const double most_points =
      std::exp2(std::ceil(std::log2(std::clamp(160 * std::sqrt(uses), 0x1p13, 0x1p19))));
  const double tail = kTailShare * delta / static_cast<double>(charges.size());
  const auto tail_of_use = [&](const PrivacyCharge& charge) {
    return tail / static_cast<double>(charge.uses);
  };
  double step = HUGE_VAL;
  double widest = 0;
  for (const PrivacyCharge& charge : charges) {
    const LossRange range = loss_range(charge.mechanism, Neighbour::Removed, tail_of_use(charge));
    widest = std::max(widest, range.high - range.low);
    step = std::min(step, loss_deviation(charge.mechanism) / (4 * kStepsPerDeviation));
  }
  step = std::max({step, widest / most_points, kFinestStep});
  std::vector<LossDistribution> losses(charges.size());
  int64_t top = 0;
  int64_t bottom = 0;
  for (double excess = 0; excess == 0 || (excess > 1 && step <= widest);) {
    if (excess > 1) step *= 1.05 * excess;
    top = bottom = 0;
    for (size_t index = 0; index < charges.size(); ++index) {
      losses[index] = discretize(charges[index].mechanism, neighbour, step, tail_of_use(charges[index]));
      top += losses[index].upper_bound(charges[index].uses, tail);
      bottom += losses[index].lower_bound(charges[index].uses, tail);
    }
    excess = static_cast<double>(top - bottom + 1) / most_points;
  }
  if (top - bottom > 1 << 22) return HUGE_VAL;
  const size_t size = std::bit_ceil(static_cast<size_t>(std::max<int64_t>(4, top - bottom + 1)));
  const kissfft<long double> exact(size / 2, false);
  Complexes<double> spectrum(size, 1);
  double spare = (1 - kTailShare) * delta;
  for (size_t index = 0; index < charges.size(); ++index) {
    LossSpectrum own(losses[index], exact, size);
    const Complexes<double>& power = own.power(static_cast<int>(charges[index].uses));
    for (size_t i = 0; i < power.size(); ++i) spectrum[i] *= power[i];
    spare -= static_cast<double>(charges[index].uses) * losses[index].infinite_mass;
  }
  for (size_t i = 1; i < size / 2; ++i) spectrum[size - i] = std::conj(spectrum[i]);
  Complexes<double> masses(size);
  kissfft<double>(size, true).transform(spectrum.data(), masses.data());
  return epsilon_on_circle([&](int64_t point) { return masses[point].real(); }, std::ssize(masses), top, step,
                           spare);
}

}  // namespace

double epsilon_of_charges(std::span<const PrivacyCharge> charges, double delta) {
  if (charges.empty()) return 0;
  if (std::ranges::any_of(charges, [](const PrivacyCharge& charge) { return charge.uses > INT32_MAX; }))
    return HUGE_VAL;
  const double epsilon = std::max(epsilon_against(Neighbour::Removed, charges, delta),
                                  epsilon_against(Neighbour::Added, charges, delta));
  return std::isfinite(epsilon) ? rounded_up(epsilon, 6) : HUGE_VAL;
}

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

  double epsilon_of(const Side& side, int rounds) const {
    const auto mass_at = [&](int64_t point) {
      return side.neighbour == Neighbour::Removed ? masses_[point].real() : masses_[point].imag();
    };
    // Mass above the top has wrapped to the bottom. Mass that wraps the other way only raises epsilon.
    return epsilon_on_circle(mass_at, std::ssize(masses_), side.top, step_,
                             (1 - kTailShare) * delta_ - rounds * side.loss.infinite_mass);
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

std::optional<double> noise_multiplier_for(double epsilon, double delta, double rate, int rounds,
                                           double pivotal_chance) {
  const auto suffices = [&](double multiplier) {
    return Accountant({multiplier, rate, pivotal_chance}, delta).epsilon(rounds) <= epsilon;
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
