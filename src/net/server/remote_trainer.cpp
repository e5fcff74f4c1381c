#include "net/server/remote_trainer.h"

#include <numeric>
#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/secure/choice.h"
#include "federation/server.h"
#include "net/pki/digest.h"
#include "net/server/masked_updates.h"
#include "net/transport/chunks.h"

namespace covey::net {

RemoteTrainer::RemoteTrainer(const Job& job, Sites& sites, Path folder,
                             std::function<Score(const Tensors&)> score)
    : job_(job),
      sites_(sites),
      is_masked_(is_masked(job)),
      gatherer_(job, sites),
      folder_(std::move(folder)),
      summer_(job, gatherer_, folder_),
      buffer_(job, gatherer_),
      score_(std::move(score)) {}

StartingModel RemoteTrainer::ask_for_weights(std::string& site_name) {
  const Task task{.kind = Task::Kind::Weights, .chunk_bytes = chunk_bytes_for(1)};
  // The model, the sum and a checkpoint must all fit.
  const auto spool = std::make_shared<Spool>(folder_, available_memory_bytes() / 3);
  const int needed = Quorum(job_.round, cohort_size(job_, client_count())).needed();
  const Stopwatch watch;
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
      throw gatherer_.no_quorum(task, 0, 1, missing.empty() ? ready : missing);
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
    gatherer_.tell_of_waiting(task, watch.seconds(), [&] {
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
  metadata_ = state.metadata;
  model_.emplace(layout, std::move(roles), make_algorithm(job_)->traits().optimizer_states)
      .go_on_from(state, round);
  round_ = round;
  choose_encoding();
  // A site may list the tensors in another order, which pads them differently.
  spool_ = std::make_shared<Spool>(
      folder_, packed_size(encoding_.is_plain() ? layout : encoded_layout(encoding_, layout)) +
                   16 * (std::ssize(layout) + 3));
}

// With a buffer, only the site still has the model that its update began from.
void RemoteTrainer::choose_encoding() {
  if (!job_.compression.is_on() && job_.round.buffer == 0) return;
  encoding_ = {{}, model_.value().counters(), job_.compression};
  for (const ChangingTensor& tensor : model_.value().changing_tensors())
    (job_.compression.is_on() && !tensor.is_statistic ? encoding_.compressed : encoding_.whole)
        .push_back(tensor.name);
  decoded_file_ = memory_file("covey-decoded");
}

SiteRequest RemoteTrainer::prepare(Task::Kind kind, int round, const std::vector<int>& sites) {
  StoredTensors stored = model_.value().stored();
  if (job_.role == JobRole::Peer) stored.tensors = without(stored.tensors, frozen_);
  std::map<int, PendingTask::OwnPart> own_parts;
  for (const int site : sites) own_parts[site].standing = model_->record()->standing_of(client_name(site));
  for (auto& [site, part] : own_parts) {
    if (buffer_.holds_update_of(site) && kind == Task::Kind::Evaluate) part.standing.last_counted = round;
  }
  const auto with_state = std::make_shared<Descriptor>();
  // A site may still be fetching it once the model has moved on.
  if (kind == Task::Kind::Train && job_.round.buffer > 0)
    stored = copy_packed(stored, (*with_state = memory_file("covey-model")).get());
  if (kind != Task::Kind::Finish && !client_rule_of(*make_algorithm(job_)).is_plain()) {
    const bool has_newcomer = std::ranges::any_of(
        own_parts, [](const auto& entry) { return entry.second.standing.last_counted == 0; });
    Tensors sent = load(stored);
    sent.add_all(std::string(kSentStatePrefix), state_for_clients(model_->server_state(), has_newcomer));
    *with_state = memory_file("covey-model");
    stored = store(sent, with_state->get());
  }
  Task task{kind, round, checksum_of_stored(stored), 0, chunk_bytes_for(sites.size())};
  task.frozen = frozen_;
  if (kind == Task::Kind::Finish) task.metadata = metadata_;
  std::optional<std::vector<TensorInfo>> expected;
  if (is_masked_) expected.emplace();
  if (kind == Task::Kind::Train && !encoding_.is_plain())
    expected = encoded_layout(task.encoding = encoding_, stored.tensors);
  return {task, sites,
          [this, stored, with_state, own_parts, expected](const Task& asked, const std::vector<int>& whom) {
            std::map<int, PendingTask::OwnPart> parts;
            for (const int site : whom) parts[site] = own_parts.at(site);
            return std::make_shared<PendingTask>(asked, whom, job_.round, stored, spool_, parts, expected);
          }};
}

std::shared_ptr<PendingTask> RemoteTrainer::post(Task::Kind kind, int round, const std::vector<int>& sites) {
  const SiteRequest request = prepare(kind, round, sites);
  std::shared_ptr<PendingTask> pending = request.pend(request.task, sites);
  gatherer_.post(pending);
  return pending;
}

// Returns whether the update is sound.
bool RemoteTrainer::hand_on(const Task& task, Answer& answer, const std::function<void(Updates&)>& take) {
  HostModel& model = model_.value();
  ClientReport& report = answer.report;
  report.train = in_terms_of_job(report.train, job_.trainer.has_value());
  StoredTensors update = answer.stored;
  if (report.fault.empty()) {
    if (job_.compression.is_on()) report.bytes = packed_size(answer.stored.tensors);
    report.fault = encoding_.is_plain() ? model.find_fault(update)
                                        : decode_update(encoding_, model.stored().tensors, answer.stored,
                                                        decoded_file_.get(), update);
    if (job_.trainer || report.fault.empty()) report.remedy = kSiteLogHint;
    if (report.fault.empty() && report.examples == 0 && job_.server.weight_by_examples) {
      report.fault = "the update counts 0 examples";
    }
    if (!report.fault.empty()) gatherer_.tell_of_drop(task, report);
  }
  if (report.placement) merge_into(placements_.try_emplace(report.client).first->second, *report.placement);
  StoredUpdate stored(model, report, &update);
  take(stored);
  return report.fault.empty();
}

void RemoteTrainer::train_in_clear(const RoundRequest& request, const std::vector<int>& sites,
                                   const std::function<void(Updates&)>& take) {
  const SiteRequest asked = prepare(Task::Kind::Train, request.round, sites);
  const auto take_answer = [&](Answer& answer) { return hand_on(asked.task, answer, take); };
  if (job_.round.buffer > 0)
    return buffer_.fill(
        request.round, sites, [&](int site) { return asked.pend(asked.task, {site}); }, take_answer);
  const std::shared_ptr<PendingTask> pending = asked.pend(asked.task, sites);
  gatherer_.post(pending);
  gatherer_.gather(*pending, sites, take_answer);
}

void RemoteTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  if (interlude_) interlude_();
  std::vector<int> sites(request.tasks.size());
  std::ranges::transform(request.tasks, sites.begin(), &ClientTask::client);
  if (is_masked_) {
    MaskedUpdates updates = sum_masked_updates(
        job_, request, prepare(Task::Kind::Train, request.round, sites), summer_, model_.value());
    for (const ClientReport& report : updates.reports()) {
      if (report.placement)
        merge_into(placements_.try_emplace(report.client).first->second, *report.placement);
    }
    take(updates);
  } else {
    train_in_clear(request, sites, take);
  }
  round_ = request.round;
  has_trained_ = true;
}

void RemoteTrainer::warn_of_missing_score(const ClientReport& report) const {
  log::warning(fmt::format("the evaluation of round {} lacks the site {}: {}", round_,
                           in_quotes(client_name(report.client)), report.fault));
}

void RemoteTrainer::score_in_clear(const std::vector<int>& sites, ScoreSheet& test, ScoreSheet& validation) {
  gatherer_.gather(*post(Task::Kind::Evaluate, round_, sites), sites, [&](Answer& answer) {
    if (!answer.report.fault.empty()) return warn_of_missing_score(answer.report);
    const std::string name = client_name(answer.report.client);
    const bool is_of_programs = job_.trainer.has_value();
    test.add({in_terms_of_job(answer.report.train, is_of_programs), answer.predictions}, name);
    validation.add(
        {in_terms_of_job(answer.validation.metrics, is_of_programs), answer.validation.predictions}, name);
  });
}

// Sites with nothing to score add zeros, so that there are enough for a mask.
void RemoteTrainer::score_masked(ScoreSheet& test, ScoreSheet& validation) {
  std::vector<int> sites(client_count());
  std::iota(sites.begin(), sites.end(), 0);
  std::erase_if(sites, [&](int site) {
    const Sites::Presence presence = sites_.presence(site);
    return presence.is_shut_out || (has_trained_ && !presence.evaluates);
  });
  const SiteSum sum = summer_.sum(prepare(Task::Kind::Evaluate, round_, sites));
  if (!sum.why_none.empty())
    return log::warning(fmt::format("the evaluation of round {} has no score: {}", round_, sum.why_none));
  test.add(tallies_in(sum.summands, "test/"));
  validation.add(tallies_in(sum.summands, "validation/"));
  for (const ClientReport& report : sum.reports) {
    if (!report.fault.empty()) {
      warn_of_missing_score(report);
      continue;
    }
    if (!sum.own_scores.contains(report.client)) continue;
    const OwnScores& own = sum.own_scores.at(report.client);
    if (!own.test.empty()) test.add_own_numbers(client_name(report.client), own.test);
    if (!own.validation.empty()) validation.add_own_numbers(client_name(report.client), own.validation);
  }
}

Evaluation RemoteTrainer::evaluate() {
  Evaluation scores;
  if (score_) scores.test = score_(load(model_.value().stored()));
  if (score_ && job_.evaluate.holdout == 0) return scores;
  std::vector<int> sites;
  for (int site = 0; site < client_count(); ++site) {
    if (sites_.presence(site).evaluates.value_or(!has_trained_)) sites.push_back(site);
  }
  if (!sites.empty()) buffer_.drain();
  ScoreSheet test(job_.evaluate);
  ScoreSheet validation(job_.evaluate);
  if (!sites.empty()) is_masked_ ? score_masked(test, validation) : score_in_clear(sites, test, validation);
  if (!score_) scores.test = test.score();
  if (job_.evaluate.holdout > 0) scores.validation = validation.score();
  if (!scores.deciding() && (job_.trainer ? !sites.empty() : job_.states_evaluation) &&
      !std::exchange(has_warned_of_no_score_, true)) {
    job_.trainer
        ? warn_of_no_score(round_)
        : log::warning(
              "there are no scores: the server has no data.test, and no site sent any. A site sends none if "
              "it has fewer test examples than its allow.min_examples, which is 10 by default");
  }
  return scores;
}

SiteSum RemoteTrainer::sum_statistics(const Summands& known) {
  buffer_.drain();
  SiteRequest request{{.kind = Task::Kind::Statistics,
                       .round = round_,
                       .chunk_bytes = chunk_bytes_for(1),
                       .serial = random_id(),
                       .known = known},
                      std::vector<int>(client_count()),
                      {}};
  std::iota(request.sites.begin(), request.sites.end(), 0);
  const auto spool = std::make_shared<Spool>(folder_, 0);
  // Where a round draws only some of the sites, so many are enough here too.
  RoundSpec rules = job_.round;
  if (!rules.quorum) rules.quorum = job_.round.buffer > 0 ? job_.round.buffer : job_.cohort;
  request.pend = [&](const Task& task, const std::vector<int>& sites) {
    return std::make_shared<PendingTask>(task, sites, rules, StoredTensors(), spool);
  };
  if (is_masked_) return summer_.sum(request);
  SiteSum sum;
  const std::shared_ptr<PendingTask> pending = request.pend(request.task, request.sites);
  gatherer_.post(pending);
  gatherer_.gather(*pending, request.sites, [&](Answer& answer) {
    sum.reports.push_back(answer.report);
    sum.summands += answer.statistics;
    sum.findings[answer.report.client] = answer.findings;
  });
  return sum;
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
    gatherer_.tell_of_waiting(pending->task(), pending->seconds(), [&] { return sites; });
    pending->take(sites.front());
  }
  if (sites.empty()) return;
  log::warning(
      fmt::format("the final model did not reach {}; to offer it again, start the server with --resume",
                  gatherer_.describe(sites)));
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
