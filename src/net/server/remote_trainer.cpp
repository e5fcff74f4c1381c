#include "net/server/remote_trainer.h"

#include <numeric>
#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/server.h"
#include "net/transport/chunks.h"

namespace covey::net {
namespace {

constexpr double kFirstNoteSeconds = 15;

}  // namespace

RemoteTrainer::RemoteTrainer(const Job& job, Sites& sites, Path folder,
                             std::function<Score(const Tensors&)> score)
    : job_(job), sites_(sites), folder_(std::move(folder)), score_(std::move(score)) {}

std::string RemoteTrainer::describe(const std::vector<int>& sites) const {
  if (job_.privacy) return "sites that a private run does not name";
  std::vector<std::string> names(sites.size());
  std::ranges::transform(sites, names.begin(), [&](int site) {
    const Sites::Presence presence = sites_.presence(site);
    const std::string state = !presence.problem.empty() ? presence.problem
                              : presence.is_ready       ? ""
                              : presence.is_connected   ? "preparing"
                                                        : "not connected";
    return client_name(site) + (state.empty() ? "" : " (" + state + ")");
  });
  constexpr size_t kMostNamed = 8;
  if (names.size() <= kMostNamed) return printable(join(names));
  names.resize(kMostNamed);
  return fmt::format("{} and {} more", printable(join(names)), sites.size() - kMostNamed);
}

void RemoteTrainer::tell_of_waiting(const Task& task, double seconds,
                                    const std::function<std::vector<int>()>& sites) {
  if (seconds < next_note_at_) return;
  next_note_at_ = seconds + std::min(seconds, 600.0);
  log::note(fmt::format("{}: waiting for {}, after {}", task.describe(), describe(sites()),
                        format_duration(seconds)));
}

NoQuorum RemoteTrainer::no_quorum(const Task& task, int answers, int needed,
                                  const std::vector<int>& missing) const {
  return {kExitFailed,
          fmt::format("{}: {} of the {} needed had answered after {} (round.deadline); missing: {}",
                      task.describe(), answers, format_count(needed, "site"),
                      format_duration(job_.round.deadline), describe(missing)),
          "start those sites, lower round.quorum or raise round.deadline; then go on with --resume"};
}

StartingModel RemoteTrainer::ask_for_weights(std::string& site_name) {
  const Task task{.kind = Task::Kind::Weights, .chunk_bytes = chunk_bytes_for(1)};
  // The model, the sum and a checkpoint must all fit.
  const auto spool = std::make_shared<Spool>(folder_, available_memory_bytes() / 3);
  const int needed = Quorum(job_.round, cohort_size(job_, client_count())).needed();
  const Stopwatch watch;
  next_note_at_ = kFirstNoteSeconds;
  std::shared_ptr<PendingTask> pending;
  std::set<int> passed_over;
  for (int asked = -1;; sites_.check()) {
    std::vector<int> ready;
    std::vector<int> missing;
    for (int site = 0; site < client_count(); ++site) {
      const Sites::Presence presence = sites_.presence(site);
      if (!presence.is_shut_out) (presence.is_ready ? ready : missing).push_back(site);
    }
    if (watch.seconds() > job_.round.deadline) {
      throw no_quorum(task, 0, 1, missing.empty() ? ready : missing);
    }
    if (!pending || !sites_.presence(asked).is_ready) {
      const bool has_quorum = std::ssize(ready) >= needed;
      std::erase_if(ready, [&](int site) { return passed_over.contains(site); });
      asked = !ready.empty() && (has_quorum || missing.empty() || ready.front() < missing.front())
                  ? ready.front()
                  : -1;
      pending = asked >= 0 ? std::make_shared<PendingTask>(task, std::vector{asked}, job_.round,
                                                           StoredTensors(), spool)
                           : nullptr;
      sites_.post(pending);
    }
    tell_of_waiting(task, watch.seconds(), [&] {
      return pending ? std::vector{asked} : missing.empty() ? ready : missing;
    });
    if (!pending) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } else if (const std::optional<Answer> answer = pending->take(asked)) {
      sites_.post(nullptr);
      site_name = client_name(asked);
      StartingModel offer = offered_model(answer->stored, answer->buffers, answer->structure);
      const TensorInfo* unusable = first_with_nan(offer.state.weights);
      if (unusable == nullptr || !job_.model.init.file.empty()) return offer;
      const std::string problem = "its starting weights have a NaN in " + in_quotes(unusable->name);
      log::warning(fmt::format("passing over the site {}: {}", in_quotes(site_name), problem));
      sites_.note_problem(asked, problem);
      passed_over.insert(asked);
      pending.reset();
    }
  }
}

void RemoteTrainer::set_model(const ModelState& state, TensorRoles roles, int round, TensorNames frozen) {
  frozen_ = std::move(frozen);
  const std::vector<TensorInfo>& layout = state.weights.entries();
  // A site may list the tensors in another order, which pads them differently.
  spool_ = std::make_shared<Spool>(folder_, packed_size(layout) + 16 * std::ssize(layout));
  metadata_ = state.metadata;
  model_.emplace(layout, std::move(roles), make_algorithm(job_)->traits().optimizer_states)
      .go_on_from(state, round);
  round_ = round;
}

std::shared_ptr<PendingTask> RemoteTrainer::post(Task::Kind kind, int round, const std::vector<int>& sites) {
  StoredTensors stored = model_.value().stored();
  if (job_.role == JobRole::Peer) stored.tensors = without(stored.tensors, frozen_);
  std::map<int, Standing> standings;
  for (const int site : sites) standings[site] = model_->record()->standing_of(client_name(site));
  Descriptor with_state;
  if (kind != Task::Kind::Finish && !client_rule_of(*make_algorithm(job_)).is_plain()) {
    const bool has_newcomer =
        std::ranges::any_of(standings, [](const auto& entry) { return entry.second.last_counted == 0; });
    Tensors sent = load(stored);
    sent.add_all(std::string(kSentStatePrefix), state_for_clients(model_->server_state(), has_newcomer));
    with_state = memory_file("covey-model");
    stored = store(sent, with_state.get());
  }
  Task task{kind, round, checksum_of_stored(stored), 0, chunk_bytes_for(sites.size())};
  task.frozen = frozen_;
  if (kind == Task::Kind::Finish) task.metadata = metadata_;
  auto pending = std::make_shared<PendingTask>(task, sites, job_.round, stored, spool_, std::move(standings));
  sites_.post(pending);
  next_note_at_ = kFirstNoteSeconds;
  return pending;
}

void RemoteTrainer::withdraw_shut_out(PendingTask& pending) const {
  std::vector<int> gone;
  for (const int site : pending.awaited()) {
    const Sites::Presence presence = sites_.presence(site);
    if (!presence.is_shut_out) continue;
    gone.push_back(site);
    pending.withdraw(
        {.client = site,
         .train = {},
         .fault = presence.problem,
         .remedy = "invite that site again, or take it out of `clients`; then go on with --resume"});
  }
  const Quorum quorum = pending.quorum();
  if (!quorum.is_lost() || pending.task().kind != Task::Kind::Train) return;
  throw failure(fmt::format("{}: the quorum of {} cannot be met without {}", pending.task().describe(),
                            quorum.needed(), describe(gone)),
                "invite those sites again, or lower round.quorum; then go on with --resume");
}

// A round waits for its quorum, but the sites that have test data may be fewer than that.
void RemoteTrainer::note_absences(PendingTask& pending) const {
  if (pending.task().kind != Task::Kind::Evaluate || pending.seconds() <= job_.round.grace) return;
  for (const int site : pending.awaited()) pending.set_absent(site, !sites_.presence(site).is_connected);
}

void RemoteTrainer::tell_of_drop(const Task& task, const ClientReport& report) {
  sites_.note_drop(report.client,
                   fmt::format("{}: this site was not counted: {}", task.describe(), report.fault));
}

void RemoteTrainer::gather(PendingTask& pending, const std::vector<int>& sites,
                           const std::function<void(Answer&)>& take) {
  const Task& task = pending.task();
  std::string lateness;
  for (size_t next = 0; next < sites.size();) {
    sites_.check();
    std::optional<Answer> answer = pending.take(sites[next]);
    if (!answer && lateness.empty()) {
      tell_of_waiting(task, pending.seconds(), [&] { return pending.awaited(); });
      withdraw_shut_out(pending);
      note_absences(pending);
      const bool is_due = pending.is_due();
      if (!is_due && !pending.is_overdue()) continue;
      pending.close();
      const Quorum quorum = pending.quorum();
      if (!quorum.is_met() && task.kind == Task::Kind::Train) {
        throw no_quorum(task, quorum.answers(), quorum.needed(), pending.awaited());
      }
      lateness = fmt::format("did not answer within {} (round.{})", format_duration(pending.seconds()),
                             is_due ? "grace" : "deadline");
      if (is_due && pending.seconds() < job_.round.grace) lateness = "was away when the round closed";
      continue;
    }
    if (!answer) {
      const int site = sites[next];
      answer.emplace().report = {.client = site,
                                 .train = {},
                                 .fault = pending.has_failed(site) ? "failed; its own log says why"
                                          : sites_.presence(site).is_connected ? lateness
                                                                               : "is not connected",
                                 .remedy = kSiteLogHint};
      if (answer->report.fault == lateness) tell_of_drop(task, answer->report);
    }
    take(*answer);
    ++next;
  }
}

// Where a native job has a site with a program, the program's usual metrics join the engine's.
Metrics RemoteTrainer::in_own_terms(const Metrics& metrics) const {
  if (job_.trainer)
    return {.count = metrics.count,
            .is_from_program = true,
            .reported = metrics.reported,
            .left_out = metrics.left_out};
  if (!metrics.is_from_program) {
    return {.loss_sum = metrics.loss_sum,
            .correct = metrics.correct,
            .count = metrics.count,
            .judged = metrics.judged,
            .weight_surplus = metrics.weight_surplus};
  }
  if (!metrics.has_loss() || metrics.count == 0) return {};
  const auto count = static_cast<double>(metrics.count);
  const std::optional<double> accuracy = metrics.named("accuracy");
  return {metrics.loss() * count, std::llround(std::clamp(accuracy.value_or(0), 0.0, 1.0) * count),
          metrics.count, accuracy ? metrics.count : 0};
}

void RemoteTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  std::vector<int> sites(request.tasks.size());
  std::ranges::transform(request.tasks, sites.begin(), &ClientTask::client);
  const std::shared_ptr<PendingTask> pending = post(Task::Kind::Train, request.round, sites);
  gather(*pending, sites, [&](Answer& answer) {
    ClientReport& report = answer.report;
    report.train = in_own_terms(report.train);
    if (report.fault.empty()) {
      report.fault = model_->find_fault(answer.stored);
      if (job_.trainer || report.fault.empty()) report.remedy = kSiteLogHint;
      if (report.fault.empty() && report.examples == 0 && job_.server.weight_by_examples) {
        report.fault = "the update counts 0 examples";
      }
      if (!report.fault.empty()) tell_of_drop(pending->task(), report);
    }
    if (report.placement) merge_into(placements_.try_emplace(report.client).first->second, *report.placement);
    StoredUpdate update(*model_, report, &answer.stored);
    take(update);
  });
  round_ = request.round;
  has_trained_ = true;
}

Evaluation RemoteTrainer::evaluate() {
  Evaluation scores;
  if (score_) scores.test = score_(load(model_.value().stored()));
  if (score_ && job_.evaluate.holdout == 0) return scores;
  std::vector<int> sites;
  for (int site = 0; site < client_count(); ++site) {
    if (sites_.presence(site).evaluates.value_or(!has_trained_)) sites.push_back(site);
  }
  ScoreSheet test(job_.evaluate);
  ScoreSheet validation(job_.evaluate);
  gather(*post(Task::Kind::Evaluate, round_, sites), sites, [&](Answer& answer) {
    const std::string name = client_name(answer.report.client);
    if (!answer.report.fault.empty())
      return log::warning(fmt::format("the evaluation of round {} lacks the site {}: {}", round_,
                                      in_quotes(name), answer.report.fault));
    test.add({in_own_terms(answer.report.train), answer.predictions}, name);
    if (job_.evaluate.holdout > 0)
      validation.add({in_own_terms(answer.validation.metrics), answer.validation.predictions}, name);
  });
  if (!score_) scores.test = test.score();
  scores.validation = validation.score();
  if (!scores.deciding() && (job_.trainer ? !sites.empty() : !job_.evaluate.watched().empty()) &&
      !std::exchange(has_warned_of_no_score_, true))
    warn_of_no_score(round_);
  return scores;
}

void RemoteTrainer::dismiss() {
  std::vector<int> sites(client_count());
  std::iota(sites.begin(), sites.end(), 0);
  std::erase_if(sites, [&](int site) { return sites_.presence(site).is_shut_out; });
  const std::shared_ptr<PendingTask> pending = post(Task::Kind::Finish, round_, sites);
  const auto is_taking_it = [&](int site) {
    return sites_.presence(site).is_connected && !pending->has_failed(site);
  };
  for (; !sites.empty() && stop_signal() == 0 && !pending->is_overdue(); sites = pending->awaited()) {
    if (pending->seconds() > job_.round.grace && std::ranges::none_of(sites, is_taking_it)) break;
    tell_of_waiting(pending->task(), pending->seconds(), [&] { return sites; });
    pending->take(sites.front());
  }
  if (sites.empty()) return;
  log::warning(
      fmt::format("the final model did not reach {}; to offer it again, start the server with --resume",
                  describe(sites)));
}

std::vector<DeviceUsage> RemoteTrainer::usage() {
  return {{"cpu", processor_name(), std::nullopt, 0, peak_resident_bytes()}};
}

std::vector<std::pair<std::string, Placement>> RemoteTrainer::placements() const {
  std::vector<std::pair<std::string, Placement>> named;
  named.reserve(placements_.size());
  for (const auto& [site, placement] : placements_) named.emplace_back(client_name(site), placement);
  return named;
}

}  // namespace covey::net
