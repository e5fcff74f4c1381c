#include "federation/privacy/privacy.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/privacy/accountant.h"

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

}  // namespace covey
