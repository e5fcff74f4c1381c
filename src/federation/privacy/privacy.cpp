#include "federation/privacy/privacy.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/privacy/accountant.h"
#include "federation/secure/choice.h"

namespace covey {
namespace {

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

}  // namespace

double noise_multiplier_of(const Job& job, int population) {
  const PrivacySpec& privacy = *job.privacy;
  if (privacy.noise_multiplier) return *privacy.noise_multiplier;
  if (const auto found = noise_multiplier_for(*privacy.epsilon, privacy.delta, sampling_rate(job, population),
                                              job.rounds, pivotal_chance(job, population))) {
    return *found;
  }
  throw bad_input(
      fmt::format("{}: privacy.epsilon: {} over {} needs a noise multiplier above {}", privacy.origin,
                  *privacy.epsilon, format_count(job.rounds, "round"), kMostNoiseMultiplier),
      "raise privacy.epsilon, or lower rounds or cohort");
}

double sampling_rate(const Job& job, int population) {
  return static_cast<double>(job.cohort.value_or(population)) / population;
}

double pivotal_chance(const Job& job, int population) {
  const double rate = sampling_rate(job, population);
  if (rate == 1 || !is_masked(job)) return 0;
  static_assert(kFewestMasked == kPivotalUpdates && kFewestMasked == 3);
  const auto of_exactly_two = [&](double others) {
    return others * (others - 1) / 2 * rate * rate * std::pow(1 - rate, others - 2);
  };
  // A client is removed, or added. It is kept as a float32, and so rounded up to one.
  return std::nextafter(
      static_cast<float>(std::max(of_exactly_two(population - 1), of_exactly_two(population))), 1.0F);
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
  return {noise_multiplier_of(job, population), new_secret_key()};
}

}  // namespace covey
