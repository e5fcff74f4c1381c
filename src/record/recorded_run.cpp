#include "record/recorded_run.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"

namespace covey {

RecordedRun::RecordedRun(const Job& job, Trainer& trainer, const RunFolder& folder, CheckpointStore& store,
                         RunStart start, std::function<void(const RoundRecord&)> after_round)
    : job_(job),
      trainer_(trainer),
      folder_(folder),
      start_(std::move(start)),
      recorder_(folder, store, start_.setup, start_.progress),
      after_round_(std::move(after_round)),
      usage_at_start_(trainer.usage()) {}

void RecordedRun::begin() {
  // An earlier summary would describe a run that is no longer over.
  std::filesystem::remove(folder_.summary());
  write_atomically(folder_.job(), job_.resolved.to_yaml() + "\n");
  if (ClientStore* store = trainer_.client_store())
    store->open(folder_.client_states(), std::exchange(start_.clients, {}));
  const int round = start_.progress.round;
  if (round == 0) start_checkpoint();
  // A signal may have cut short an evaluation that decides what is kept.
  if (round > 0 && !job_.evaluate.watched().empty() && is_evaluated(job_, round)) score_again();
  watch_.restart();
  checkpoint_if_due();
}

void RecordedRun::score_again() {
  const RunProgress& progress = recorder_.progress();
  if (const std::optional<BestScore>& best = progress.best) {
    const bool lacks_weights = !job_.evaluate.best.empty() && start_.best.entries().empty();
    const bool is_of_sites = job_.has_sites() && (best->split == "validation" || !job_.data.test);
    if (lacks_weights || (is_of_sites && best->clients > trainer_.client_count())) recorder_.forget_best();
  }
  const bool is_new = progress.test_round != progress.round;
  if (is_new) recorder_.note_scores(evaluate(job_, trainer_));
  if (is_new || !progress.best || progress.best->metric != job_.evaluate.watched()) keep_if_best();
}

void RecordedRun::keep_if_best() {
  const std::string metric = job_.evaluate.watched();
  if (metric.empty() || recorder_.progress().test_round != recorder_.progress().round ||
      !recorder_.watch(metric))
    return;
  start_.best = {};
  if (job_.evaluate.best.empty()) return;
  start_.best = without(trainer_.model().fetch_weights(), start_.setup.frozen);
  // With no tensor, it would not be told from no best model.
  if (start_.best.entries().empty()) start_.best = trainer_.model().fetch_weights();
  if (ClientStore* store = trainer_.client_store()) store->mark_best();
}

bool RecordedRun::has_run_out_of_patience() const {
  const std::optional<BestScore>& best = recorder_.progress().best;
  return job_.evaluate.patience > 0 && best && best->metric == job_.evaluate.watched() &&
         best->since >= job_.evaluate.patience;
}

std::optional<int> RecordedRun::next_round() {
  if (!std::exchange(has_begun_, true)) begin();
  const int round = recorder_.progress().round;
  if (round < job_.rounds && !has_run_out_of_patience()) return round + 1;
  finish();
  return std::nullopt;
}

void RecordedRun::commit(const RoundRecord& record) {
  keep_if_best();
  after_round_(record);
  checkpoint_if_due();
}

void RecordedRun::fail(const std::exception_ptr& cause, bool is_model_logged) {
  may_save_model_ = may_save_model_ && is_model_logged;
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& error) {
    end_early(as_error(error));
  }
}

void RecordedRun::checkpoint_if_due() {
  // The last one waits for the final score.
  if (recorder_.progress().round == job_.rounds) return;
  // Sites see each round's model. A round that was run again, with other noise, would spend privacy twice.
  const bool is_published = job_.is_private() && job_.has_sites();
  if (is_published || recorder_.checkpoint_due()) start_checkpoint();
  if (is_published) recorder_.finish_checkpoint();
}

void RecordedRun::finish() {
  require_learning(job_, trainer_, true);
  // A run resumed only to be finished may have stopped between evaluations.
  if (job_.evaluate.every > 0) score_again();
  trainer_.model().wait();
  final_seconds_ = watch_.seconds();
  start_checkpoint();
  recorder_.finish_checkpoint();
  write_summary("finished");
  is_over_ = true;
}

void RecordedRun::start_checkpoint() {
  const int round = recorder_.progress().round;
  if (round == checkpointed_round_) return;
  // So that only one copy of the model is held at a time.
  recorder_.finish_checkpoint();
  // A round that was started ahead is no part of what the copy costs.
  trainer_.model().wait();
  const Stopwatch copying;
  ModelState state = trainer_.model().save();
  may_save_model_ = false;
  require_finite(job_, round, state);
  may_save_model_ = true;
  ClientStore* clients = trainer_.client_store();
  if (clients != nullptr) state.clients = clients->save();
  state.best = start_.best;
  // Where the copy leaves little memory for a round, the round waits for it to be written.
  const bool is_in_the_way = available_memory_bytes() < 4 * std::ssize(state.weights.bytes());
  recorder_.start_checkpoint(std::move(state), clients, copying.seconds());
  if (is_in_the_way) recorder_.finish_checkpoint();
  checkpointed_round_ = round;
}

void RecordedRun::end_early(const Error& cause) {
  is_over_ = true;
  final_seconds_ = final_seconds_.value_or(watch_.seconds());
  const bool stopped = cause.is_stop();
  Error reported = cause;
  bool saved = false;
  try {
    if (may_save_model_) start_checkpoint();
    recorder_.finish_checkpoint();
    saved = true;
  } catch (const std::exception& second) {
    // The status of a stop promises a checkpoint. A failure's first cause matters more than its second.
    if (stopped) reported = as_error(second);
  }
  try {
    const bool is_clean_stop = stopped && saved;
    write_summary(is_clean_stop ? "stopped" : "failed", is_clean_stop ? "" : reported.what());
  } catch (const std::exception& third) {
    log::warning(third.what());
  }
  if (stopped && saved) {
    reported =
        Error(cause.exit_status(),
              fmt::format("{} after round {}, with a checkpoint written", cause.what(), checkpointed_round_),
              fmt::format("to go on, run the job again with --resume --out {}",
                          shell_word(folder_.path().string())));
  }
  error_ = reported;
}

Summary RecordedRun::summary() {
  Summary summary;
  summary.progress = recorder_.progress();
  summary.resumed_from = start_.resumed_from;
  if (!job_.trainer) summary.engine = start_.setup.identity.contains(kEngineKey) ? "torch" : "native";
  summary.precision = start_.precision;
  summary.parallel = start_.setup.parallel;
  summary.privacy = privacy_terms();
  summary.has_stopped_early = summary.progress.round < job_.rounds && has_run_out_of_patience();
  std::vector<DeviceUsage> usage = usage_at_start_;
  try {
    usage = trainer_.usage();
  } catch (const Error&) {
    // A GPU that has failed cannot be asked, and the summary is still owed.
  }
  summary.set_rates(summary.progress.round - start_.progress.round, final_seconds_.value_or(watch_.seconds()),
                    usage_at_start_, usage);
  return summary;
}

std::optional<PrivacyTerms> RecordedRun::privacy_terms() const {
  if (const std::optional<PrivacySpec>& spec = job_.example_privacy)
    return PrivacyTerms{spec->delta, spec->noise_multiplier.value(), spec->clip};
  if (!job_.privacy) return std::nullopt;
  return PrivacyTerms{job_.privacy->delta, start_.setup.server.privacy->noise_multiplier,
                      job_.privacy->adapts_clip ? std::nullopt : std::optional(job_.privacy->clip),
                      sampling_rate(job_, trainer_.client_count())};
}

void RecordedRun::write_summary(const char* status, const std::string& error) {
  Summary final = summary();
  if (!job_.privacy) final.clients = trainer_.placements();
  final.status = status;
  final.error = error;
  write_atomically(folder_.summary(), summary_json(final));
  recorder_.finish_events();
}

}  // namespace covey
