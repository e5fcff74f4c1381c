// The accountant, and the secret draws. Keys are fixed here, so nothing can fail by chance.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "federation/privacy/accountant.h"
#include "federation/privacy/secret_draws.h"

namespace covey {
namespace {

constexpr SecretKey kSecret{9, 8, 7};

double normal_tail(double x) {
  return std::erfc(x / std::numbers::sqrt2) / 2;
}

TEST(Accountant, IsWithinAPercentOfGooglesAndNeverBelow) {
  struct Case {
    SampledGaussian round;
    int rounds;
    double delta;
    double epsilon;
  };
  // From dp-accounting's privacy loss distributions, on grids at least as fine as its default needs.
  for (const Case& known : {Case{{1.0, 0.01}, 1000, 1e-5, 1.8282},
                            {{1.1, 0.05}, 1500, 1e-6, 12.8581},
                            {{0.7, 0.001}, 3000, 1e-6, 1.2334},
                            {{1, 0.1}, 1, 1e-5, 1.68454},
                            {{0.1, 0.1}, 10, 1e-5, 329.23},
                            {{50, 0.01}, 1000, 1e-5, 0.016323},
                            {{2, 0.5}, 500, 1e-11, 55.967}}) {
    const double found = Accountant(known.round, known.delta).epsilon(known.rounds);
    EXPECT_GE(found, known.epsilon);
    EXPECT_LT(found, known.epsilon * 1.01);
  }
}

TEST(Accountant, AllowsForRoundsThatOneClientMakesLargeEnoughToUnmask) {
  // From dp-accounting: a mixture of the usual loss and that of a third of the noise, on a grid of 1e-3.
  for (const auto& [round, rounds, delta, epsilon] :
       {std::tuple(SampledGaussian{2, 0.3, 0.05}, 20, 1e-5, 7.7601),
        {{3, 0.1, 0.28}, 100, 1e-5, 4.3060},
        {{1.5, 0.05, 0.002}, 300, 1e-6, 7.2060},
        {{6, 0.5, 0.375}, 1, 1e-5, 1.2450}}) {
    EXPECT_NEAR(Accountant(round, delta).epsilon(rounds), epsilon * 1.005, epsilon * 0.005);
  }
}

TEST(Accountant, BoundsTheExactGaussianMechanismInEveryRound) {
  for (const double delta : {1e-2, 1e-12}) {
    Accountant accountant({3, 1}, delta);
    for (int rounds = 1; rounds <= 70; ++rounds) {
      // With everyone drawn, the rounds together are one Gaussian, whose delta has a closed form.
      const double shift = std::sqrt(rounds) / 3;
      const auto exact_delta = [&](double epsilon) {
        return normal_tail(epsilon / shift - shift / 2) -
               std::exp(epsilon) * normal_tail(epsilon / shift + shift / 2);
      };
      const double epsilon = accountant.epsilon(rounds);
      EXPECT_LE(exact_delta(epsilon), delta) << rounds;
      EXPECT_GT(exact_delta(epsilon / 1.01), delta) << rounds;
    }
    EXPECT_EQ(Accountant({3, 1}, delta).epsilon(70), accountant.epsilon(70));
  }
}

TEST(Accountant, FindsTheLeastNoiseForATarget) {
  const double multiplier = noise_multiplier_for(12.8581, 1e-6, 0.05, 1500).value();
  EXPECT_NEAR(multiplier, 1.1, 0.002);
  EXPECT_LE(Accountant({multiplier, 0.05}, 1e-6).epsilon(1500), 12.8581);
  EXPECT_GT(Accountant({multiplier - 0.001, 0.05}, 1e-6).epsilon(1500), 12.8581);
}

TEST(SecretDraws, ComeFromChaCha20) {
  // RFC 8439's first test vector starts 76 b8 e0 ad a0 f1 3d 90.
  EXPECT_EQ(SecretStream({}, 0, 0).bits(), 0x903df1a0ade0b876U);
  EXPECT_NE(new_secret_key(), new_secret_key());
}

TEST(SecretDraws, NoiseIsGaussianOutToItsTails) {
  std::vector<float> noise(1'000'000);
  draw_noise(noise, 2, kSecret, 1, 2);
  constexpr int kBinsPerSide = 17;
  std::vector<double> counts(2 * kBinsPerSide);
  for (const float value : noise) {
    ++counts[std::clamp(static_cast<int>(std::floor(value * 2)) + kBinsPerSide, 0, 2 * kBinsPerSide - 1)];
  }
  double chi_square = 0;
  for (int bin = 0; bin < kBinsPerSide; ++bin) {
    const double beyond = bin + 1 < kBinsPerSide ? normal_tail((bin + 1) / 4.0) : 0;
    const double expected = 1e6 * (normal_tail(bin / 4.0) - beyond);
    for (const double count : {counts[kBinsPerSide + bin], counts[kBinsPerSide - 1 - bin]}) {
      chi_square += (count - expected) * (count - expected) / expected;
    }
  }
  // The 99.9th percentile for 33 degrees of freedom.
  EXPECT_LT(chi_square, 63.9);
}

TEST(SecretDraws, NoiseDependsOnTheKeyAndRoundAloneAndNeverRepeats) {
  const auto draw = [](const SecretKey& key, int round, int threads) {
    std::vector<float> noise(40'000);
    draw_noise(noise, 1, key, round, threads);
    return noise;
  };
  const std::vector<float> noise = draw(kSecret, 1, 1);
  EXPECT_EQ(draw(kSecret, 1, 3), noise);
  const auto finds_its_start_in = [&](std::span<const float> other) {
    return std::search(other.begin(), other.end(), noise.begin(), noise.begin() + 3) != other.end();
  };
  EXPECT_FALSE(finds_its_start_in(std::span(noise).subspan(1)));
  EXPECT_FALSE(finds_its_start_in(draw(kSecret, 2, 1)));
  EXPECT_FALSE(finds_its_start_in(draw({1}, 1, 1)));
}

TEST(SecretDraws, EachClientIsDrawnIndependentlyAtTheRate) {
  constexpr int kRounds = 10'000;
  std::vector<int> cohorts(8);
  for (int round = 1; round <= kRounds; ++round) {
    int members = 0;
    for (const int client : draw_poisson_cohort(3, 0.3, kSecret, round)) members += 1 << client;
    ++cohorts.at(members);
  }
  for (unsigned members = 0; members < cohorts.size(); ++members) {
    const int size = std::popcount(members);
    const double expected = kRounds * std::pow(0.3, size) * std::pow(0.7, 3 - size);
    EXPECT_NEAR(cohorts[members], expected, 4 * std::sqrt(expected)) << members;
  }
  EXPECT_EQ(draw_poisson_cohort(3, 1, kSecret, 1), (std::vector{0, 1, 2}));
  EXPECT_NEAR(std::ssize(draw_poisson_cohort(2'000'000'000, 5e-7, kSecret, 1)), 1000, 130);
}

}  // namespace
}  // namespace covey
