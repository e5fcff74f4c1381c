#include "swarm/task_queue.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/units.h"
#include "net/refusal.h"
#include "swarm/waiting.h"

namespace covey::swarm {

struct TaskQueue::Work {
  net::Task task;
  FetchModel fetch_model = {};
  Outcome outcome = {};
  double delay = 0;  // after a failure
  Stopwatch since_end = {};
};

TaskQueue::TaskQueue(const Replica& replica, double patience_seconds)
    : replica_(replica), patience_seconds_(patience_seconds) {}

bool TaskQueue::is_stale(const Work& work) const {
  const SharedState held = replica_.held();
  return is_closed_ || (held && held->offer.round >= work.task.round);
}

std::shared_ptr<TaskQueue::Work> TaskQueue::ask(const net::Task& task, FetchModel fetch_model) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Work>& work = task.kind == net::Task::Kind::Train ? training_ : other_;
  if (is_stale({task}) || (wanted_ && wanted_->task.round > task.round)) {
    throw net::Refusal(net::Code::ABORTED, task.describe() + " is over");
  }
  // An evaluation undoes the state of an update that was dropped, so another leader must not be given that
  // update.
  if (task.kind == net::Task::Kind::Evaluate && task.standing.last_counted < task.round) training_.reset();
  if (!work || work->task.round != task.round || work->task.model_checksum != task.model_checksum ||
      work->task.serial != task.serial) {
    work = std::make_shared<Work>(Work{task});
  }
  work->fetch_model = std::move(fetch_model);
  if (!work->outcome.answer && work->since_end.seconds() >= work->delay) work->outcome = {};
  wanted_ = work;
  changed_.notify_all();
  return work;
}

TaskQueue::Outcome TaskQueue::wait(const Work& work, double most_seconds, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto is_given_up = [&] { return wanted_.get() != &work || is_stale(work); };
  changed_.wait_for(lock, stop, span_of(most_seconds),
                    [&] { return !work.outcome.is_pending || is_given_up(); });
  if (work.outcome.is_pending && is_given_up()) {
    throw net::Refusal(net::Code::ABORTED, work.task.describe() + " is over");
  }
  return work.outcome;
}

std::shared_ptr<TaskQueue::Work> TaskQueue::take_next() {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return wanted_ && wanted_->outcome.is_pending && !is_stale(*wanted_); };
  changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return has_work() || is_closed_; });
  return has_work() ? wanted_ : nullptr;
}

std::optional<net::Answer> TaskQueue::perform(net::SiteTrainer& trainer, const Work& work,
                                              const FetchModel& fetch_model) {
  StoredTensors model;
  if (work.task.kind == net::Task::Kind::Train) {
    const SharedState held = replica_.await(work.task.round - 1);
    if (!held || held->offer.round != work.task.round - 1) return std::nullopt;
    model = copy_packed(held->for_training, model_file_.get());
  } else if (work.task.kind == net::Task::Kind::Evaluate) {
    model = fetch_model(model_file_);
  }
  net::Answer answer =
      trainer.perform(work.task, work.task.has_model() ? replica_.completed(model, model_file_) : model);
  // The trainer's own file is written again by its next task.
  const auto file = std::make_shared<Descriptor>(memory_file("covey-reply"));
  answer.stored = answer.report.fault.empty() ? copy_packed(answer.stored, file->get()) : StoredTensors();
  answer.holder = file;
  return answer;
}

void TaskQueue::serve(net::SiteTrainer& trainer) {
  trainer.idle();
  const std::shared_ptr<Work> work = take_next();
  if (!work) return;
  std::unique_lock lock(mutex_);
  running_ = work;
  interruption_ = {};
  const std::stop_token token = interruption_.get_token();
  since_wanted_.restart();
  const FetchModel fetch_model = work->fetch_model;
  lock.unlock();
  Outcome outcome;
  double delay = 0;
  try {
    const Interruptible interruptible(token);
    outcome.answer = perform(trainer, *work, fetch_model);
    outcome.is_pending = !outcome.answer;
    if (outcome.answer) after_failure_ = net::BackOff(5, 300);
  } catch (const net::Refusal&) {
    // The leader has gone with its model.
    outcome.is_pending = false;
  } catch (const Interruption&) {
    if (!is_closed_)
      log::warning(fmt::format("gave up {}, which is no longer wanted", work->task.describe()));
  } catch (const Error& error) {
    if (error.exit_status() != kExitFailed || !trainer.may_try_again()) throw;
    delay = after_failure_.next_seconds();
    log::warning(
        fmt::format("{}; {}; trying again in {}", error.what(), error.hint(), format_duration(delay)));
    outcome.is_pending = false;
  }
  lock.lock();
  running_.reset();
  work->outcome = outcome;
  work->delay = delay;
  work->since_end.restart();
  changed_.notify_all();
}

void TaskQueue::interrupt_if_stale() {
  const std::lock_guard lock(mutex_);
  // Another attempt at a masked sum is served by the same work.
  const auto is_alike = [](const net::Task& one, const net::Task& other) {
    return one.kind == other.kind && one.round == other.round && one.model_checksum == other.model_checksum;
  };
  if (!running_ || (is_alike(running_->task, wanted_->task) && !is_stale(*running_))) since_wanted_.restart();
  if (running_ && since_wanted_.seconds() > patience_seconds_) interruption_.request_stop();
}

void TaskQueue::close(bool at_once) {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  if (running_ && at_once) interruption_.request_stop();
  changed_.notify_all();
}

}  // namespace covey::swarm
