#include "federation/round.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/text.h"
#include "federation/screening.h"
#include "federation/starting_model.h"

namespace covey {
bool is_evaluated(const Job& job, int round) {
  return job.evaluate.every != 0 && (round % job.evaluate.every == 0 || round == job.rounds);
}

Round::Round(const Job& job, Trainer& trainer, Server& server, int number)
    : job_(job), trainer_(trainer), server_(server), number_(number), request_(server.open_round(number)) {
  if (trainer.runs_ahead()) forecast_ = server.forecast(number < job.rounds && !is_evaluated(job, number));
}

Assignment Round::assignment() {
  return {&trainer_, &request_,
          [this](Updates& updates) {
            for (ClientReport& report : server_.take(updates)) reports_.push_back(std::move(report));
          },
          forecast_ ? &*forecast_ : nullptr};
}

// To drop it would be a guess, and would leave an honest giant out of the model.
void Round::refuse_suspect() const {
  const std::optional<Suspect> suspect = find_suspect(job_.server, reports_, trainer_.model());
  if (suspect) throw stopped_for_suspect(number_, trainer_.client_name(suspect->client), suspect->sign);
}

void Round::note_counted(const Metrics& train) const {
  TrainingRecord* kept = trainer_.model().record();
  if (kept == nullptr) return;
  std::vector<std::string> counted;
  for (const ClientReport& report : reports_) {
    if (report.fault.empty()) counted.push_back(trainer_.client_name(report.client));
  }
  kept->add_round(number_, counted, train);
}

RoundRecord Round::finish() {
  RoundRecord record;
  record.round = number_;
  refuse_suspect();
  if (!server_.step()) {
    const ClientReport& first = reports_.front();
    const std::string symptom = fmt::format("every update was dropped (client {}: {})",
                                            in_quotes(trainer_.client_name(first.client)), first.fault);
    if (first.remedy.empty()) throw diverged(job_, number_, symptom);
    throw Divergence(kExitFailed, fmt::format("in round {}, {}", number_, symptom), first.remedy);
  }

  record.epsilon = server_.epsilon();
  const CohortTotals* masked = server_.masked_totals();
  record.is_masked = masked != nullptr;
  // All else would show who was drawn.
  if (job_.privacy) {
    record.hides_clients = true;
    if (job_.privacy->adapts_clip) record.clip = request_.update_clip;
    record.dropped_some =
        std::ranges::any_of(reports_, [](const ClientReport& report) { return !report.fault.empty(); });
    note_counted({});
    return record;
  }
  record.traffic = server_.traffic();
  std::ranges::sort(reports_, {}, &ClientReport::client);
  double total_weight = 0;
  for (const ClientReport& report : reports_) total_weight += report.factor;
  for (const ClientReport& report : reports_) {
    const std::string name = trainer_.client_name(report.client);
    if (report.placement) record.placements.emplace_back(name, *report.placement);
    if (report.placement && !record.is_masked) {
      Placement& task = record.placements.back().second;
      task.examples = report.examples;
      task.share = report.factor / total_weight;
      task.norm = report.norm;
      if (job_.round.buffer > 0) task.staleness = report.staleness;
      if (report.train.has_loss() && !job_.example_privacy) task.loss = report.train.loss();
    }
    if (report.fault.empty()) {
      record.clients.push_back(name);
      record.ranks.push_back(report.rank);
      record.examples += report.examples;
      // It is measured on the examples themselves, with no noise.
      if (!job_.example_privacy) record.train += report.train;
    } else {
      record.dropped.emplace_back(name, report.fault);
    }
  }
  if (masked != nullptr) {
    record.examples = masked->examples;
    record.train = masked->train;
    record.why_void = masked->why_void;
  }
  note_counted(record.train);
  return record;
}

Evaluation evaluate(const Job& job, Trainer& trainer) {
  Evaluation scores = trainer.evaluate();
  // A private run's folder says nothing of any one client.
  if (job.privacy && scores.test) {
    scores.test->clients.reset();
    scores.test->worst.clear();
  }
  return scores;
}

void evaluate_if_due(const Job& job, Trainer& trainer, RoundRecord& record) {
  if (!is_evaluated(job, record.round)) return;
  // A step still in flight is usually timed with the next round. It must not hide in the evaluation's time.
  Stopwatch watch;
  trainer.model().wait();
  record.seconds += watch.seconds();
  watch.restart();
  record.scores = evaluate(job, trainer);
  record.evaluation_seconds = watch.seconds();
  for (const auto& [split, score] :
       {std::pair("test", &record.scores.test), {"validation", &record.scores.validation}}) {
    if (*score && (*score)->has_loss() && !std::isfinite((*score)->loss()))
      throw diverged(job, record.round, fmt::format("the {} loss is not finite", split));
  }
}

Divergence diverged(const Job& job, int round, const std::string& symptom) {
  return {kExitFailed, fmt::format("training diverged in round {}: {}", round, symptom),
          lower_learning_rate_hint(job)};
}

void require_finite(const Job& job, int round, const ModelState& state) {
  if (const TensorInfo* tensor = first_unsound(state.weights, state.masks)) {
    throw diverged(job, round, fmt::format("the global model has a NaN or an infinity in {}", tensor->name));
  }
}

void require_learning(const Job& job, Trainer& trainer, bool is_over) {
  const TrainingRecord* record = trainer.model().record();
  // Whether a private run goes on must not depend on what its clients report.
  if (record == nullptr || !job.trainer || job.privacy) return;
  const std::string symptoms = record->lack_of_learning(is_over);
  if (symptoms.empty()) return;
  throw Divergence(kExitFailed, "nothing is being learnt: " + symptoms,
                   record->rounds_with_nan_loss > 0
                       ? "check the program's data for missing values, and lower its learning rate"
                       : "check that the program steps its optimiser, and replies with the trained weights");
}

std::string lower_learning_rate_hint(const Job& job) {
  if (job.trainer) return "start again with a lower learning rate, in the program or under `server`";
  if (job.model.loss == kOwnLoss)
    return "check that your loss is finite on every batch, as on one with no event or positive label; or "
           "lower local.lr";
  // An adaptive optimiser moves every weight by about its rate.
  const bool adaptive = job.server.optimizer != "sgd";
  const bool server_at_fault = job.server.lr > (adaptive ? 0.1 : 1);
  const double server_lr = adaptive ? 0.01 : 1;
  return fmt::format(
      "start again with a lower learning rate, such as --set {}.lr={:.3g}{}, and check that the inputs "
      "are scaled (data.mean, data.std)",
      server_at_fault ? "server" : "local", server_at_fault ? server_lr : std::min(job.local.lr / 10, 0.1),
      job.is_private() ? ", or with less noise in each weight (a lower privacy.clip or a larger cohort)"
                       : "");
}

}  // namespace covey
