#include "workers/worker_trainer.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/algorithm.h"
#include "federation/buffers.h"
#include "tensor/weights_file.h"
#include "workers/script_scores.h"

namespace covey::workers {
namespace {

// More than this on one GPU only take turns on it.
constexpr int kClientsPerGpu = 8;

ClientReport report_of(const Outcome& outcome) {
  ClientReport report{
      .client = outcome.task.client, .train = {}, .fault = outcome.failure, .placement = outcome.placement};
  if (outcome.reply) {
    report.examples = outcome.reply->examples;
    report.train = outcome.reply->as_metrics();
  }
  return report;
}

}  // namespace

int default_parallel(const GpuChoice& gpus, int cohort) {
  return std::min(cohort,
                  std::max(usable_cores(), kClientsPerGpu * static_cast<int>(gpus.monitor.gpus().size())));
}

WorkerTrainer::WorkerTrainer(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
                             std::unique_ptr<Launcher> launcher)
    : job_(job), folders_(folders), gpus_(gpus), pool_(job, folders, gpus, parallel, std::move(launcher)) {}

ModelState WorkerTrainer::starting_model() {
  StartingModel found = find_starting_model(job_, pool_, folders_, gpus_);
  layout_ = found.state.weights.entries();
  buffers_ = found.buffers;
  metadata_ = found.state.metadata;
  return std::move(found.state);
}

void WorkerTrainer::set_model(ModelState state, int round, bool checks_buffers) {
  if (round > 0) state.weights = rearrange(state.weights, layout_, "the run's checkpoint");
  if (checks_buffers) require_known_statistics(job_, state.weights, buffers_);
  state.metadata = metadata_;
  model_.emplace(layout_, TensorRoles{buffers_}, make_algorithm(job_)->traits().optimizer_states)
      .go_on_from(state, round);
  round_ = round;
}

Reply WorkerTrainer::offered_weights(int file) {
  Reply offer;
  pool_.run({{.kind = Task::Kind::Weights, .client = job_.own_index}}, {}, [&](Outcome& outcome) {
    offer = outcome.reply.value();
    offer.stored = copy_packed(offer.stored, file);
  });
  return offer;
}

ClientReport WorkerTrainer::checked_report_of(const Outcome& outcome) {
  ClientReport report = report_of(outcome);
  if (outcome.reply) {
    report.fault = model_.value().find_fault(outcome.reply->stored);
    if (report.fault.empty() && report.examples == 0 && job_.server.weight_by_examples) {
      report.fault = "the update counts 0 examples";
    }
    if (!report.fault.empty()) pool_.report(outcome, "is dropped: " + report.fault);
  }
  if (!report.fault.empty()) report.remedy = pool_.hint_for(outcome);
  return report;
}

Task WorkerTrainer::task_of(Task::Kind kind, int client, int round) {
  return make_task(job_, kind, client, round, model_.value().record()->standing_of(client_name(client)));
}

Predictions WorkerTrainer::predictions_of(const Outcome& outcome) {
  if (outcome.reply.value().examples == 0 && outcome.reply->stored.tensors.empty()) return {};
  try {
    return predictions_in(outcome.reply->stored, job_.evaluate);
  } catch (const Error& error) {
    if (error.exit_status() != kExitBadInput) throw;
    if (!std::exchange(has_warned_of_outputs_, true)) {
      log::warning(fmt::format("{}: evaluate.metrics leave out the client {}, since {}; {}",
                               outcome.task.describe(), in_quotes(client_name(outcome.task.client)),
                               error.what(), error.hint()));
    }
    return {};
  }
}

ClientReply WorkerTrainer::run_one(const Task& task, const StoredTensors& global, Predictions* predictions) {
  ClientReply reply;
  pool_.run({task}, global, [&](Outcome& outcome) {
    if (!outcome.reply) {
      throw failure(fmt::format("{}: the program {}", task.describe(), outcome.failure),
                    pool_.hint_for(outcome));
    }
    reply.report = report_of(outcome);
    if (predictions != nullptr) *predictions = predictions_of(outcome);
    if (task.kind != Task::Kind::Train) return;
    // Its values are judged by whoever keeps the global model.
    reply.report.fault = first_difference(outcome.reply->stored.tensors, global.tensors, "the update");
    reply.report.remedy = pool_.hint_for(outcome);
    const auto file = std::make_shared<Descriptor>(duplicate(outcome.reply->stored.descriptor));
    reply.weights = outcome.reply->stored;
    reply.weights.descriptor = file->get();
    reply.holder = file;
    if (outcome.placement.used_gpu == false && !std::exchange(has_warned_of_gpu_, true)) {
      log::warning(fmt::format("{}: the program held a GPU and never used it; {}", task.describe(),
                               pool_.hint_for_unused_gpu()));
    }
  });
  if (gpus_.gives_none()) reply.report.placement.value().used_gpu = false;
  return reply;
}

ClientReply WorkerTrainer::train_client(const RoundRequest& request, const StoredTensors& global,
                                        const Standing& standing) {
  return run_one(make_task(job_, Task::Kind::Train, request.tasks.front().client, request.round, standing),
                 global);
}

ClientEvaluation WorkerTrainer::score_client(int client, int round, const StoredTensors& global,
                                             const Standing& standing) {
  ClientEvaluation result;
  result.report =
      run_one(make_task(job_, Task::Kind::Evaluate, client, round, standing), global, &result.predictions)
          .report;
  return result;
}

void WorkerTrainer::settle(int client, int round, const Standing& standing) {
  pool_.scheduler().settle_state(client, round, standing);
}

void WorkerTrainer::dismiss() {
  for (int client = 0; model_ && client < client_count(); ++client) {
    settle(client, round_, model_->record()->standing_of(client_name(client)));
  }
  pool_.scheduler().dismiss();
}

void WorkerTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  std::vector<Task> tasks(request.tasks.size());
  std::ranges::transform(request.tasks, tasks.begin(), [&](const ClientTask& task) {
    return task_of(Task::Kind::Train, task.client, request.round);
  });
  std::vector<std::string> unused;
  pool_.run(tasks, model_.value().stored(), [&](Outcome& outcome) {
    if (outcome.reply) {
      const auto [entry, is_first] = placements_.try_emplace(outcome.task.client);
      merge_into(entry->second, outcome.placement);
      if (is_first && outcome.placement.used_gpu == false) unused.push_back(client_name(outcome.task.client));
    }
    StoredUpdate update(*model_, checked_report_of(outcome),
                        outcome.reply ? &outcome.reply->stored : nullptr);
    take(update);
  });
  round_ = request.round;
  if (unused.empty()) return;
  log::warning(fmt::format("round {}: {} held a GPU and never used it ({}); {}", round_,
                           format_count(std::ssize(unused), "client"),
                           job_.privacy ? "a private run names none" : first_few(unused),
                           pool_.hint_for_unused_gpu()));
}

Evaluation WorkerTrainer::evaluate() {
  std::vector<Task> tasks(client_count());
  for (int client = 0; client < client_count(); ++client) {
    tasks[client] = task_of(Task::Kind::Evaluate, client, round_);
  }
  ScoreSheet sheet(job_.evaluate);
  pool_.run(tasks, model_.value().stored(), [&](Outcome& outcome) {
    if (outcome.reply)
      sheet.add({outcome.reply->as_metrics(), predictions_of(outcome)}, client_name(outcome.task.client));
  });
  if (std::optional<Score> score = sheet.score()) return {std::move(score)};
  // A Flower app need have no evaluation.
  const bool is_expected = job_.states_evaluation || job_.trainer.value().api != "flower";
  if (is_expected && !std::exchange(has_warned_of_no_score_, true)) warn_of_no_score(round_);
  return {};
}

std::vector<DeviceUsage> WorkerTrainer::usage() {
  return pool_.scheduler().usage();
}

std::vector<std::pair<std::string, Placement>> WorkerTrainer::placements() const {
  std::vector<std::pair<std::string, Placement>> named;
  named.reserve(placements_.size());
  for (const auto& [client, placement] : placements_) named.emplace_back(client_name(client), placement);
  return named;
}

}  // namespace covey::workers
