#include "federation/privacy/privacy.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/privacy/secret_draws.h"

namespace covey {
namespace {

constexpr int kRoundsAccountedSingly = 1024;

// Later rounds are accounted in groups of at most 1 in 256 of their number, each at its last round.
int64_t end_of_group(int round) {
  if (round <= kRoundsAccountedSingly) return round;
  return round_up(int64_t{round}, std::bit_floor(static_cast<uint32_t>(round)) / 256);
}

void refuse_statistics(const PrivacySpec& privacy, const GlobalModel& model) {
  for (const ChangingTensor& tensor : model.changing_tensors()) {
    if (!tensor.is_statistic) continue;
    throw bad_input(
        fmt::format("{}: privacy: the model keeps BatchNorm's statistics, such as {}, which would void the "
                    "guarantee: they are averaged from the clients' data, and do not survive noise",
                    privacy.origin, in_quotes(tensor.name)),
        "use GroupNorm or LayerNorm in place of BatchNorm");
  }
  const std::vector<std::string> counters = model.counters();
  if (counters.empty()) return;
  throw bad_input(
      fmt::format(
          "{}: privacy: the model's counter {} would show how many steps the clients took, with no noise",
          privacy.origin, in_quotes(counters.front())),
      "remove that buffer from the model");
}

double choose_noise_multiplier(const Job& job, double rate) {
  const PrivacySpec& privacy = *job.privacy;
  if (privacy.noise_multiplier) return *privacy.noise_multiplier;
  if (const auto found = noise_multiplier_for(*privacy.epsilon, privacy.delta, rate, job.rounds)) {
    return *found;
  }
  throw bad_input(
      fmt::format("{}: privacy.epsilon: {} over {} needs a noise multiplier above {}", privacy.origin,
                  *privacy.epsilon, format_count(job.rounds, "round"), kMostNoiseMultiplier),
      "raise privacy.epsilon, or lower rounds or cohort");
}

}  // namespace

double sampling_rate(const Job& job, int population) {
  return static_cast<double>(job.cohort.value_or(population)) / population;
}

PrivateSetup set_up_privacy(const Job& job, Trainer& trainer) {
  refuse_statistics(*job.privacy, trainer.model());
  const int population = trainer.client_count();
  if (job.privacy->delta * population >= 1) {
    log::warning(
        fmt::format("privacy.delta, {}, is not below 1 / {}: so weak a guarantee would allow one "
                    "client's data to be published whole",
                    job.privacy->delta, format_count(population, "client")));
  }
  return {choose_noise_multiplier(job, sampling_rate(job, population)), new_secret_key()};
}

Privacy::Privacy(const Job& job, int population, const PrivateSetup& setup)
    : job_(job),
      population_(population),
      rate_(sampling_rate(job, population)),
      setup_(setup),
      accountant_({setup.noise_multiplier, rate_}, job.privacy->delta) {}

std::vector<int> Privacy::draw_cohort(int round) const {
  return draw_poisson_cohort(population_, rate_, setup_.key, round);
}

void Privacy::start_sum_with_noise(GlobalModel& model, int round, int threads) const {
  model.start_sum([&](std::span<float> noise) {
    draw_noise(noise, setup_.noise_multiplier * job_.privacy->clip, setup_.key, round, threads);
  });
}

float clip_factor(double clip, double norm) {
  return norm <= clip ? 1 : std::nextafter(static_cast<float>(clip / norm), 0.0F);
}

double Privacy::epsilon_after(int round) {
  const auto rounds = static_cast<int>(std::min<int64_t>(end_of_group(round), job_.rounds));
  if (rounds != accounted_rounds_) epsilon_ = accountant_.epsilon(rounds);
  accounted_rounds_ = rounds;
  return epsilon_;
}

}  // namespace covey
