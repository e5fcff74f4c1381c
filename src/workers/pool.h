// Sees a round's tasks through: retries, the quorum and its clocks, and outcomes in a fixed order.
#pragma once

#include "workers/scheduler.h"

namespace covey::workers {

class Pool {
 public:
  // The arguments are the scheduler's, and the references must outlive the pool.
  Pool(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
       std::unique_ptr<Launcher> launcher = nullptr);

  // Hands `take` each task's outcome, in the tasks' order, which must be that of their clients. `model` is
  // empty for a `weights` task. Throws if the quorum cannot be met, unless the tasks are evaluations.
  void run(const std::vector<Task>& tasks, const StoredTensors& model,
           const std::function<void(Outcome&)>& take);

  // Warns of a client's fault with the end of its output, for the first few.
  void report(const Attempt& attempt, const std::string& fault);

  // The next step after a fault.
  std::string hint_for(const Attempt& attempt) const;

  std::string hint_for_unused_gpu() const;

  Scheduler& scheduler() { return scheduler_; }

 private:
  struct Batch;

  void settle(Batch& batch, Scheduler::Ended ended);
  void tell_of_waiting(Batch& batch);
  bool tries_again(Batch& batch, const Scheduler::Ended& ended);
  Error no_quorum(const Batch& batch, const Outcome& outcome) const;

  const Job& job_;
  ClientFolders& folders_;
  Outcomes outcomes_;
  Scheduler scheduler_;
  std::map<Task::Kind, double> longest_seconds_;  // of those that were answered
  int reports_ = 0;
  int loop_crashes_ = 0;  // a script that owns its loop meets the same fault again only rounds later
};

}  // namespace covey::workers
