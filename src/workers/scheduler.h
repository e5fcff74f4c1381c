// A run's workers: which are started, used again or stopped, as cores, memory and leases allow.
#pragma once

#include <deque>

#include "federation/quorum.h"
#include "workers/client_states.h"
#include "workers/gpu_choice.h"
#include "workers/gpu_meter.h"
#include "workers/gpu_needs.h"
#include "workers/outcomes.h"

namespace covey::workers {

class Scheduler {
 public:
  // At most `parallel` workers have a task at once. With no `launcher`, they run the job's command. The
  // references must outlive the scheduler.
  Scheduler(const Job& job, ClientFolders& folders, GpuChoice& gpus, int parallel,
            std::unique_ptr<Launcher> launcher);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  // Puts the client's state back to what the task must start from. Comes before the task is dispatched.
  void rewind_state(const Task& task);

  // The same, once `round` has ended the run.
  void settle_state(int client, int round, const Standing& standing);

  // Begins as many of the tasks as can run now, and takes those out of the queue.
  void dispatch(std::deque<Task>& queue, const std::function<TaskFiles()>& files);

  // The workers that have a task, with the one that has had it longest first.
  std::vector<const Worker*> at_work() const;

  // Kills the workers whose tasks have taken too long.
  void enforce(const Quorum& quorum);

  struct Ended {
    Outcome outcome;
    double working_seconds = 0;  // without the time that is forgiven for starting
    int64_t others_bytes = 0;    // of programs outside Covey, on its GPUs
    bool ran_out_of_memory = false;
    bool gets_more_memory = false;  // if it is run again
  };

  // Waits a moment at most, and returns the attempts that have ended.
  std::vector<Ended> attend(bool may_wait = true);

  // Tells the workers that the run is over, and waits for them unless a signal comes.
  void dismiss();

  // Kills the workers that have a task, and leaves the queue for GPUs.
  void abandon_tasks();

  std::string unrepaired_fault() const { return launcher_->unrepaired_fault(); }

  // Of the GPUs, or else the processor.
  std::vector<DeviceUsage> usage() const;

 private:
  struct Member : Worker {
    using Worker::Worker;
    Placement placement;
    bool has_worked = false;           // at more than the starting weights
    std::optional<int64_t> yields_to;  // another process's ticket
  };

  int count(const std::function<bool(const Member&)>& matches) const;
  int busy() const;
  bool takes_what_is_free() const;
  bool can_serve(const Member& member, const Task& task) const;
  bool stop_if_awaited(Member& member);
  void assign(Member& member, const Task& task, TaskFiles files);
  bool make_room_for(const Task& task, int queued);
  bool is_host_crowded() const;
  bool obtain_lease(const Task& task, int queued);
  void stop_an_idle_worker(int queued, const std::function<bool(const Member&)>& helps);
  double forgiven_seconds(const Member& member) const;
  Ended conclude(Member& member, Attempt attempt);
  void learn_from(Member& member, const Outcome& outcome);

  const Job& job_;
  ClientFolders& folders_;
  GpuChoice& gpus_;
  int parallel_;
  bool binds_;
  ClientStates states_;
  std::unique_ptr<Launcher> launcher_;
  std::optional<GpuNeeds> needs_;
  std::optional<GpuMeter> meter_;
  std::vector<std::unique_ptr<Member>> members_;
  std::unique_ptr<gpu::Lease> ticket_;  // for the first task in the queue
  Stopwatch since_asking_;
  Stopwatch since_sample_;
  Stopwatch since_waiting_;
  double longest_start_ = 0;
  bool has_told_of_waiting_ = false;
  bool has_warned_of_excess_ = false;
};

}  // namespace covey::workers
