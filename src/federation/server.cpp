#include "federation/server.h"

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/random.h"
#include "federation/aggregate/rules.h"
#include "federation/sampling.h"

namespace covey {

Server::Server(const Job& job, Trainer& trainer, const ServerSetup& setup, int threads)
    : job_(job),
      trainer_(trainer),
      optimizer_start_(setup.optimizer_start),
      threads_(threads),
      cohort_(cohort_size(job, trainer.client_count())) {
  ensure(job.privacy.has_value() == setup.privacy.has_value(), "a private run, and no other, has a key");
  if (job.privacy) privacy_.emplace(job, trainer.client_count(), *setup.privacy);
  if (job.server.is_robust()) table_.emplace(trainer.model().changing_tensors(), cohort_);
}

void warn_of_idle_trim(const Job& job, int population) {
  const int cohort = cohort_size(job, population);
  if (job.server.aggregate != "trimmed_mean" || trimmed_count(job.server.trim, cohort) > 0) return;
  log::warning(
      fmt::format("server.trim, {}, of a cohort of {} is less than one client, so nothing is trimmed",
                  job.server.trim, cohort));
}

std::vector<int> Server::open_round(int round) {
  total_weight_ = 0;
  if (table_) table_->clear();
  if (!privacy_) return cohort_of(round);
  // Noise that comes first needs no room of its own on the device.
  privacy_->start_sum_with_noise(trainer_.model(), round, threads_);
  return privacy_->draw_cohort(round);
}

std::vector<int> Server::cohort_of(int round) const {
  return draw_cohort(trainer_.client_count(), cohort_, derive(seed_key(job_.seed, "cohort"), round));
}

std::optional<Forecast> Server::forecast(int round) const {
  if (privacy_ || table_) return std::nullopt;
  return Forecast{job_.server.weight_by_examples, server_rule(job_.server, round - optimizer_start_)};
}

std::vector<ClientReport> Server::take(Updates& updates) {
  std::vector<ClientReport> reports(updates.reports().begin(), updates.reports().end());
  std::vector<float> factors;
  for (int index = 0; index < std::ssize(reports); ++index) {
    const float factor = update_factor(job_, updates, index, reports[index]);
    if (table_ && factor > 0) table_->add(updates.fetch(index), factor);
    reports[index].factor = factor;
    if (factor > 0 && !privacy_ && (job_.trainer || job_.has_sites()))
      reports[index].norm = updates.norm(index);
    factors.push_back(factor);
    total_weight_ += factor;
  }
  // Under a robust rule too, since integer tensors still take the mean.
  updates.add_to_sum(factors);
  return reports;
}

float update_factor(const Job& job, Updates& updates, int index, ClientReport& report) {
  if (!report.fault.empty()) return 0;
  if (!job.privacy) {
    return static_cast<float>(report.weight *
                              (job.server.weight_by_examples ? static_cast<double>(report.examples) : 1));
  }
  const double norm = updates.norm(index);
  if (std::isfinite(norm)) return clip_factor(job.privacy->clip, norm);
  report.fault = "the update's norm is not finite";
  return 0;
}

bool Server::step(int round) {
  // Neither the divisor nor whether there is a step may show how many clients a private round had.
  const double divisor = privacy_ ? cohort_ : total_weight_;
  if (divisor == 0) return false;
  const ServerRule rule = server_rule(job_.server, round - optimizer_start_);
  if (table_) {
    trainer_.model().step_along(robust_direction(), rule, divisor);
  } else {
    trainer_.model().step(rule, divisor);
  }
  return true;
}

Tensors Server::robust_direction() const {
  const ServerSpec& spec = job_.server;
  if (spec.aggregate == "median") return table_->as_tensors(median(*table_, threads_));
  if (spec.aggregate == "trimmed_mean") return table_->as_tensors(trimmed_mean(*table_, spec.trim, threads_));
  return table_->as_tensors(geometric_median(*table_, threads_));
}

std::optional<double> Server::epsilon_after(int round) {
  return privacy_ ? std::optional(privacy_->epsilon_after(round)) : std::nullopt;
}

int cohort_size(const Job& job, int population) {
  const int cohort = job.cohort.value_or(population);
  if (cohort > population) {
    throw bad_input(fmt::format("{}: cohort: {} is more than the number of clients, {}", job.cohort_origin,
                                cohort, population),
                    fmt::format("set cohort to at most {}, or to all", population));
  }
  return cohort;
}

}  // namespace covey
