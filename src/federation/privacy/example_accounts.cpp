#include "federation/privacy/example_accounts.h"

#include <algorithm>

#include "base/portable.h"
#include "base/random.h"
#include "federation/sampling.h"

namespace covey {
namespace {

int as_count(int64_t steps) {
  if (steps <= INT32_MAX) return static_cast<int>(steps);
  throw bad_input(
      fmt::format("privacy: a client would take {} steps, which is more than can be accounted", steps),
      "lower rounds or local.epochs, or raise local.batch");
}

}  // namespace

int64_t batches_in_epoch(const LocalSpec& local, int64_t examples) {
  return std::max<int64_t>(ceil_div(examples, local.batch), 1);
}

int64_t private_steps_in_round(const LocalSpec& local, int64_t batches) {
  return local.steps != 0 ? local.steps : local.epochs * batches;
}

double ExampleAccounts::epsilon(const std::map<int64_t, int64_t>& steps_by_batches) {
  for (const auto& [batches, steps] : steps_by_batches) {
    Account& account = accounts_[batches];
    if (steps <= account.latest.steps && account.latest.epsilon <= epsilon_) continue;
    if (!account.accountant) {
      account.accountant = std::make_unique<Accountant>(
          SampledGaussian{noise_multiplier_, 1 / static_cast<double>(batches)}, delta_);
    }
    // A client that is well behind need not be looked at again for a while.
    const bool is_behind = account.latest.epsilon < epsilon_ / 2;
    if (const int64_t ahead = std::min<int64_t>(2 * steps, INT32_MAX); is_behind && ahead >= steps) {
      account.latest = {ahead, account.accountant->epsilon(as_count(ahead))};
      if (account.latest.epsilon <= epsilon_) continue;
    }
    account.latest = {steps, account.accountant->epsilon(as_count(steps))};
    epsilon_ = std::max(epsilon_, account.latest.epsilon);
  }
  return epsilon_;
}

double example_noise_multiplier(const Job& job, std::span<const int> sizes) {
  const PrivacySpec& privacy = job.example_privacy.value();
  if (privacy.noise_multiplier) return *privacy.noise_multiplier;
  const auto population = static_cast<int>(sizes.size());
  std::vector<int64_t> rounds(population, job.cohort ? 0 : job.rounds);
  for (int round = 1; job.cohort && round <= job.rounds; ++round) {
    for (const int client : cohort_of_round(job.seed, round, population, *job.cohort)) ++rounds[client];
  }
  std::map<int64_t, int64_t> most_steps;
  for (int client = 0; client < population; ++client) {
    const int64_t batches = batches_in_epoch(job.local, sizes[client]);
    const int64_t steps = rounds[client] * private_steps_in_round(job.local, batches);
    if (steps > 0) most_steps[batches] = std::max(most_steps[batches], steps);
  }
  const double target = privacy.epsilon.value();
  double noise = 0;
  for (const auto& [batches, steps] : most_steps) {
    const double rate = 1 / static_cast<double>(batches);
    if (noise > 0 && Accountant({noise, rate}, privacy.delta).epsilon(as_count(steps)) <= target) continue;
    const std::optional<double> found = noise_multiplier_for(target, privacy.delta, rate, as_count(steps));
    if (!found) {
      throw job.error("privacy.epsilon",
                      fmt::format("{} needs a noise multiplier above {}", target, kMostNoiseMultiplier),
                      "raise it, or lower rounds or local.epochs");
    }
    noise = std::max(noise, *found);
  }
  return noise;
}

}  // namespace covey
