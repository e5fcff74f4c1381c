#include "federation/round_loop.h"

#include <deque>

#include "base/clock.h"
#include "base/signals.h"

namespace covey {
namespace {

// One run, in the stages between which the loop turns to the others.
class LoopedRun {
 public:
  explicit LoopedRun(const RunParts& parts) : parts_(parts) {}

  bool is_over() const { return is_over_; }

  void choose_round() {
    const std::optional<int> next = parts_.committer.next_round();
    is_over_ = !next;
    number_ = next.value_or(0);
  }

  Assignment open() {
    throw_if_stopped();
    return round_.emplace(parts_.job, parts_.trainer, parts_.server, number_).assignment();
  }

  void step() {
    record_ = round_.value().finish();
    is_model_logged_ = false;
  }

  void close(double seconds) {
    record_.seconds = seconds;
    std::exception_ptr stop;
    try {
      evaluate_if_due(parts_.job, parts_.trainer, record_);
    } catch (const Error& error) {
      // The round is whole without its score, and a checkpoint needs it in the log.
      if (!error.is_stop()) throw;
      stop = std::current_exception();
    }
    parts_.committer.log_round(record_);
    is_model_logged_ = true;
    if (stop) std::rethrow_exception(stop);
    require_learning(parts_.job, parts_.trainer, false);
    parts_.committer.commit(record_);
  }

  void fail(const std::exception_ptr& cause) {
    is_over_ = true;
    parts_.committer.fail(cause, is_model_logged_);
  }

 private:
  RunParts parts_;
  int number_ = 0;
  std::optional<Round> round_;
  RoundRecord record_;
  bool is_model_logged_ = true;
  bool is_over_ = false;
};

void for_each_live(std::deque<LoopedRun>& runs, const std::function<void(LoopedRun&)>& stage) {
  for (LoopedRun& run : runs) {
    if (run.is_over()) continue;
    try {
      stage(run);
    } catch (const std::exception&) {
      run.fail(std::current_exception());
    }
  }
}

}  // namespace

void run_rounds(std::span<const RunParts> runs) {
  std::deque<LoopedRun> looped;
  for (const RunParts& parts : runs) looped.emplace_back(parts);
  std::vector<Assignment> assignments;
  Stopwatch watch;
  for (bool has_begun = false;;) {
    for_each_live(looped, &LoopedRun::choose_round);
    // A round that was started ahead has been training since the last one ended.
    if (!has_begun) watch.restart();
    assignments.clear();
    for_each_live(looped, [&](LoopedRun& run) { assignments.push_back(run.open()); });
    if (assignments.empty()) return;
    try {
      assignments.front().trainer->train_together(assignments);
    } catch (const std::exception&) {
      for (LoopedRun& run : looped) {
        if (!run.is_over()) run.fail(std::current_exception());
      }
    }
    has_begun = assignments.front().trainer->is_ahead();
    for_each_live(looped, &LoopedRun::step);
    const double seconds = watch.seconds();
    watch.restart();
    for_each_live(looped, [&](LoopedRun& run) { run.close(seconds); });
  }
}

}  // namespace covey
