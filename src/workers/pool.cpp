#include "workers/pool.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"

namespace covey::workers {
namespace {

constexpr int kMostReports = 10;

// A task is told of when it takes this long, and so many times the longest before it.
constexpr double kFirstWaitSeconds = 15;
constexpr double kOverdueRatio = 3;

// With no earlier task to go by, a wait is only a note until this.
constexpr double kWorryingSeconds = 60;

}  // namespace

struct Pool::Batch {
  struct Tries {
    int all = 1;
    int crashes = 0;
  };

  const std::vector<Task>& tasks;
  Quorum quorum;
  std::deque<Task> queue{tasks.begin(), tasks.end()};
  std::map<int, Tries> tries = {};  // by client
  Stopwatch watch = {};
  double told_at = 0;  // of a task's seconds
};

Pool::Pool(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
           std::unique_ptr<Launcher> launcher)
    : job_(job),
      folders_(folders),
      outcomes_(folders.root()),
      scheduler_(job, folders, gpus, parallel, std::move(launcher)) {}

void Pool::run(const std::vector<Task>& tasks, const StoredTensors& model,
               const std::function<void(Outcome&)>& take) {
  const Descriptor no_model = model.descriptor >= 0 ? Descriptor() : memory_file("covey-model");
  const std::string tensors = describe_tensors(model.tensors);
  const auto files = [&] {
    return TaskFiles{no_model ? no_model.get() : model.descriptor, tensors, outcomes_.reply_file()};
  };
  Batch batch{tasks, Quorum(job_.round, static_cast<int>(tasks.size()))};
  outcomes_.restart();
  for (const Task& task : tasks) scheduler_.rewind_state(task);
  try {
    while (true) {
      throw_if_stopped();
      // Before the sums, so that the workers need not wait for them.
      scheduler_.dispatch(batch.queue, files);
      outcomes_.deliver(take);
      if (outcomes_.delivered() == tasks.size()) return outcomes_.release_large_files();
      for (Scheduler::Ended& ended : scheduler_.attend()) settle(batch, std::move(ended));
      tell_of_waiting(batch);
      scheduler_.enforce(batch.quorum);
    }
  } catch (...) {
    scheduler_.abandon_tasks();
    throw;
  }
}

void Pool::tell_of_waiting(Batch& batch) {
  const std::vector<const Worker*> workers = scheduler_.at_work();
  if (workers.empty()) return;
  const Worker& slowest = *workers.front();
  const Task& task = *slowest.task();
  const double seconds = slowest.seconds();
  const double longest = longest_seconds_[task.kind];
  const double usual =
      std::min(std::max(kFirstWaitSeconds, kOverdueRatio * longest), job_.round.deadline / 2);
  if (seconds < std::max({usual, longest, batch.told_at + std::min(batch.told_at, 600.0)})) return;
  batch.told_at = seconds;
  const std::string text = fmt::format(
      "{}: waiting for {}{}, after {}{}{}{}", task.describe(),
      job_.privacy ? "a client" : "client " + in_quotes(job_.clients.name(task.client)),
      workers.size() > 1 && !job_.privacy ? fmt::format(" and {} more", workers.size() - 1) : "",
      format_duration(seconds), slowest.has_connected() ? "" : "; it has yet to ask Covey for a task",
      longest > 0 ? "; no such task has taken over " + format_duration(longest) : "",
      std::isfinite(job_.round.deadline)
          ? fmt::format("; it is stopped at {} (round.deadline)", format_duration(job_.round.deadline))
          : "");
  if (longest == 0 && seconds < std::min(kWorryingSeconds, job_.round.deadline / 2)) return log::note(text);
  const std::vector<std::string> lines =
      folders_.echoes() || job_.privacy ? std::vector<std::string>() : last_lines(slowest.recent_output());
  log::warning(text + (lines.empty() ? "" : "; its log ends:"), lines);
}

bool Pool::tries_again(Batch& batch, const Scheduler::Ended& ended) {
  const Outcome& outcome = ended.outcome;
  if (outcome.reply || outcome.was_killed) return false;
  // A script that owns its loop ends it by exiting, and its last task brings the final model.
  if (job_.scripts_own_loop() && (outcome.had_retired || outcome.task.kind == Task::Kind::Evaluate)) {
    return false;
  }
  if (outcome.had_retired) return true;
  Batch::Tries& tries = batch.tries[outcome.task.client];
  int& crashes = job_.scripts_own_loop() ? loop_crashes_ : tries.crashes;
  if (!ended.gets_more_memory && ++crashes > job_.trainer.value().retries) {
    return false;
  }
  ++tries.all;
  if (reports_ < kMostReports) {
    log::warning(fmt::format(
        "{}: client {} {}", outcome.task.describe(), in_quotes(job_.clients.name(outcome.task.client)),
        ended.gets_more_memory ? "ran out of GPU memory, and will be tried again with more"
                               : outcome.failure + ", and will be tried again"));
  }
  return true;
}

void Pool::settle(Batch& batch, Scheduler::Ended ended) {
  Outcome& outcome = ended.outcome;
  const Task task = outcome.task;
  if (ended.ran_out_of_memory && !ended.gets_more_memory) {
    outcome.failure = "ran out of GPU memory with the largest GPU to itself";
    if (ended.others_bytes > 1024 * kMiB) {
      outcome.failure += fmt::format(
          " but for {} that other programs use (with a size in trainer.gpu_memory, it would wait for them)",
          format_bytes(ended.others_bytes));
    }
  }
  if (tries_again(batch, ended)) return batch.queue.push_front(task);
  outcome.placement.start = std::max(0.0, batch.watch.seconds() - outcome.seconds);
  outcome.placement.seconds = outcome.seconds;
  outcome.placement.attempts = batch.tries[task.client].all;
  if (outcome.reply || outcome.had_retired) {
    longest_seconds_[task.kind] = std::max(longest_seconds_[task.kind], outcome.seconds);
    batch.quorum.answered_after(ended.working_seconds);
  } else {
    batch.quorum.failed();
    const bool is_fatal = batch.quorum.is_lost() && task.kind != Task::Kind::Evaluate;
    if (is_fatal) reports_ = 0;
    report(outcome, outcome.failure);
    if (is_fatal) throw no_quorum(batch, outcome);
  }
  const auto place =
      std::ranges::lower_bound(batch.tasks, task.client, {}, &Task::client) - batch.tasks.begin();
  outcomes_.add(place, std::move(outcome));
}

Error Pool::no_quorum(const Batch& batch, const Outcome& outcome) const {
  const Task& task = outcome.task;
  const std::string cause =
      fmt::format("client {} {}", in_quotes(job_.clients.name(task.client)), outcome.failure);
  if (batch.tasks.size() == 1) {
    return failure(fmt::format("{}: {}", task.describe(), cause), hint_for(outcome));
  }
  return failure(fmt::format("{} cannot reach its quorum of {} of {}: {}", task.describe(),
                             batch.quorum.needed(), format_count(std::ssize(batch.tasks), "client"), cause),
                 hint_for(outcome) + ", or lower round.quorum; then go on with --resume");
}

std::string Pool::hint_for(const Attempt& attempt) const {
  const TrainerSpec& trainer = job_.trainer.value();
  for (const auto& [module, api] :
       {std::pair("nvflare", "nvflare"), std::pair("flwr", "flower"), std::pair("swarmlearning", "swarm")}) {
    if (attempt.output.find(fmt::format("No module named '{}'", module)) == std::string::npos) continue;
    return fmt::format("set trainer.api: {}, and Covey stands in for that package (docs/moving.md)", api);
  }
  if (attempt.failure == kNeverAsked) {
    if (trainer.owns_loop()) return "have the script use a SwarmCallback, as docs/swarm.md shows";
    return trainer.api == "nvflare"
               ? "if the file holds an Executor, set trainer.command: python and trainer.app: MODULE:CLASS "
                 "(docs/moving.md)"
               : "have the program loop over covey.tasks(...), as docs/trainers.md shows";
  }
  const Path log = folders_.log(attempt.task.client);
  return fmt::format(
      "fix the program{}{}",
      trainer.container && !attempt.reply && !attempt.had_connected ? " or its container" : "",
      folders_.echoes() || !std::filesystem::exists(log) ? "" : " (its log is " + log.string() + ")");
}

std::string Pool::hint_for_unused_gpu() const {
  const std::string fault = scheduler_.unrepaired_fault();
  if (!fault.empty()) return "`covey doctor` finds: " + fault;
  return "check that the program puts its model on the GPU, and run `covey doctor`; or set "
         "trainer.gpus_per_client: 0";
}

void Pool::report(const Attempt& attempt, const std::string& fault) {
  if (++reports_ > kMostReports) return;
  const std::vector<std::string> lines =
      folders_.echoes() ? std::vector<std::string>() : last_lines(attempt.output);
  log::warning(
      fmt::format("{}: client {} {}{}{}", attempt.task.describe(),
                  in_quotes(job_.clients.name(attempt.task.client)), fault,
                  reports_ == kMostReports ? " (any more faults are only in metrics.jsonl and the logs)" : "",
                  lines.empty() ? "" : "; its log ends:"),
      lines);
}

}  // namespace covey::workers
