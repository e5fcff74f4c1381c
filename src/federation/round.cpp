#include "federation/round.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "federation/sampling.h"

namespace covey {

Round::Round(const Job& job, Trainer& trainer, int number, int optimizer_start)
    : job_(job), trainer_(trainer), number_(number), optimizer_start_(optimizer_start) {
  const int population = trainer.client_count();
  const RandomKey cohort_key = derive(seed_key(job.seed, "cohort"), number);
  const RandomKey clients_key = derive(seed_key(job.seed, "client"), number);
  for (const int client : draw_cohort(population, cohort_size(job, population), cohort_key)) {
    request_.tasks.push_back({client, derive(clients_key, trainer.client_name(client))});
  }
  request_.local = job.local.in_round(number);
}

void Round::take(Updates& updates) {
  std::vector<float> factors;
  for (const ClientReport& report : updates.reports()) {
    const float weight = job_.server.weight_by_examples ? static_cast<float>(report.examples) : 1;
    factors.push_back(report.fault.empty() ? weight : 0);
    total_weight_ += factors.back();
    reports_.push_back(report);
  }
  updates.add_to_sum(factors);
}

RoundRecord Round::finish() {
  if (total_weight_ == 0) {
    const ClientReport& first = reports_.front();
    throw diverged(job_, number_,
                   fmt::format("every update was dropped (client {}: {})",
                               in_quotes(trainer_.client_name(first.client)), first.fault));
  }
  trainer_.model().step(server_rule(job_.server, number_ - optimizer_start_), total_weight_);

  RoundRecord record;
  record.round = number_;
  std::ranges::sort(reports_, {}, &ClientReport::client);
  for (const ClientReport& report : reports_) {
    if (!report.fault.empty()) {
      record.dropped.emplace_back(trainer_.client_name(report.client), report.fault);
      continue;
    }
    record.clients.push_back(trainer_.client_name(report.client));
    record.examples += report.examples;
    record.train += report.train;
  }
  return record;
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

RoundRecord train_round(const Job& job, Trainer& trainer, int number, int optimizer_start) {
  const Stopwatch watch;
  Round round(job, trainer, number, optimizer_start);
  trainer.train(round.request(), [&](Updates& updates) { round.take(updates); });
  RoundRecord record = round.finish();
  record.seconds = watch.seconds();
  return record;
}

void evaluate_if_due(const Job& job, Trainer& trainer, RoundRecord& record) {
  if (job.evaluate_every == 0 || (record.round % job.evaluate_every != 0 && record.round != job.rounds)) {
    return;
  }
  // A step still in flight is usually timed with the next round. It must not hide in the evaluation's time.
  const Stopwatch watch;
  trainer.model().wait();
  record.seconds += watch.seconds();
  record.test = trainer.evaluate();
  if (record.test && !std::isfinite(record.test->loss())) {
    throw diverged(job, record.round, "the test loss is not finite");
  }
}

Error diverged(const Job& job, int round, const std::string& symptom) {
  return failure(fmt::format("training diverged in round {}: {}", round, symptom),
                 lower_learning_rate_hint(job));
}

std::string lower_learning_rate_hint(const Job& job) {
  const bool server_at_fault = job.server.lr > 1;
  return fmt::format(
      "start again with a lower learning rate, such as --set {}.lr={:.3g}, and check that the inputs "
      "are scaled (data.mean, data.std)",
      server_at_fault ? "server" : "local", server_at_fault ? 1 : std::min(job.local.lr / 10, 0.1));
}

}  // namespace covey
