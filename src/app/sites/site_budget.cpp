#include "app/sites/site_budget.h"

#include <cmath>

#include "app/statistics/columns.h"
#include "base/log.h"
#include "base/text.h"
#include "federation/privacy/example_accounts.h"
#include "federation/privacy/secret_draws.h"

namespace covey {
namespace {

// Over the budget's epsilon. With this much noise, a budget pays for 50 to 100 scores and nothing else.
constexpr double kCountNoise = 40;

double secret_noise() {
  return draw_count_noise(new_secret_key(), 0);
}

}  // namespace

void SiteBudget::require_private(const Job& job) {
  if (job.example_privacy) return;
  throw Misfit(bad_input("this site has a privacy budget, so it trains only by DP-SGD, and the job does not",
                         "have the job set privacy: {unit: example, noise_multiplier: N}"),
               "it has a privacy budget, and trains only under privacy: {unit: example}");
}

SiteBudget::SiteBudget(net::BudgetLedger& ledger, const Job& job, int examples)
    : ledger_(ledger), job_name_(printable(job.name)) {
  const int64_t batches = batches_in_epoch(job.local, examples);
  round_ = {{job.example_privacy.value().noise_multiplier.value(), 1 / static_cast<double>(batches)},
            private_steps_in_round(job.local, batches)};
  const double most_uses = std::min(static_cast<double>(round_.uses) * job.rounds, 1e12);
  const double after_all = ledger_.epsilon(PrivacyCharge{round_.mechanism, static_cast<int64_t>(most_uses)});
  const std::string text =
      fmt::format("privacy: epsilon {:.3g} of {} is spent, and all of this job's rounds would make it {:.3g}",
                  ledger_.epsilon(), ledger_.budget().epsilon, after_all);
  after_all <= ledger_.budget().epsilon ? log::note(text)
                                        : log::warning(text + "; the site will stop at its budget");
}

void SiteBudget::charge_round(int round) {
  if (ledger_.spend(round_, fmt::format("{}: round {}", job_name_, round))) return;
  throw Misfit(
      bad_input(
          fmt::format("the privacy budget is spent: round {} would take epsilon from {:.4g} to {:.4g}, and "
                      "the limit is {}",
                      round, ledger_.epsilon(), ledger_.epsilon(round_), ledger_.budget().epsilon),
          "only this site's own file can raise it; `covey audit` shows what was spent"),
      "its privacy budget is spent", true);
}

std::optional<double> SiteBudget::charge_counts(const std::string& purpose) {
  const double deviation = std::clamp(kCountNoise / ledger_.budget().epsilon, 1.0, kMostNoiseMultiplier);
  if (ledger_.spend({{deviation, 1}, 1}, fmt::format("{}: {}", job_name_, purpose))) return deviation;
  log::warning(fmt::format("the privacy budget cannot pay for {}, so nothing of it is sent", purpose));
  return std::nullopt;
}

Summands SiteBudget::noised_histograms(Summands exact, const Dataset& dataset, const std::string& purpose) {
  const std::optional<double> deviation =
      !exact.is_empty() && dataset.shape.size() == 1 ? charge_counts(purpose) : std::nullopt;
  if (!deviation) return {};
  // An example adds 1 to one bin of each column.
  for (double& count : exact.reals.at(kHistograms))
    count = std::round(count + *deviation * std::sqrt(dataset.shape[0]) * secret_noise());
  exact.reals[kExampleCount] = {static_cast<double>(dataset.clients.size(0))};
  return exact;
}

Tallies SiteBudget::noised_score(const Tallies& exact, const std::string& purpose) {
  const std::optional<double> deviation = charge_counts(purpose);
  if (!deviation) return {};
  const int64_t count = exact.metrics.count;
  const int64_t correct = exact.metrics.correct + std::llround(*deviation * secret_noise());
  return {{.correct = std::clamp<int64_t>(correct, 0, count),
           .count = count,
           .judged = count,
           .weight_surplus = -static_cast<double>(count)}};
}

}  // namespace covey
