// One process of the user's program, which does one task at a time.
#pragma once

#include <memory>

#include "base/clock.h"
#include "workers/channel.h"
#include "workers/launch.h"
#include "workers/messages.h"

namespace covey::workers {

// What a task is given: the global model's file and its tensors' description, and a file to reply in.
struct TaskFiles {
  int model = -1;
  std::string tensors = {};
  Descriptor reply = {};
};

constexpr const char* kNeverAsked = "exited without asking Covey for a task";

// How one try at a task ended.
struct Attempt {
  Task task;
  std::optional<Reply> reply = {};
  Descriptor reply_file = {};
  std::string failure = {};  // "exited with status 1", if there is no reply
  std::string output = {};   // the end of what it printed
  double seconds = 0;
  bool had_connected = false;
  bool was_killed = false;   // by Covey, for the reason in `failure`
  bool had_retired = false;  // the worker was done with its earlier tasks, and left without a fault
};

class Worker {
 public:
  // `lease` may be null, and is held until the worker is destroyed.
  Worker(const Job& job, Launcher& launcher, ClientFolders& folders, int client,
         std::unique_ptr<gpu::Lease> lease);

  void begin(const Task& task, TaskFiles files);

  // Asks an idle worker to exit.
  void stop(bool is_final);

  // Any task fails for this reason, once the process has gone.
  void kill(const std::string& reason);

  // Appends what to wait for. `attend` takes the same entries, once they have been polled.
  static constexpr size_t kWatched = 3;
  void watch(std::vector<pollfd>& watched) const;

  // Returns a task that has just ended. Throws bad input if the program could not be started.
  std::optional<Attempt> attend(std::span<const pollfd> events);

  const Task* task() const { return task_ ? &*task_ : nullptr; }
  double seconds() const {
    return watch_.seconds();
  }  // since its task began, it was asked to stop, or it went

  // Of its task.
  const std::string& recent_output() const { return recent_output_; }

  // The part of its task's time that went on starting the program.
  double starting_seconds() const { return has_greeted_ ? starting_seconds_ : seconds(); }

  bool is_idle() const { return !task_ && !is_leaving_; }
  bool is_leaving() const { return is_leaving_; }
  bool has_gone() const { return has_gone_; }
  bool has_connected() const { return has_greeted_; }
  int client() const { return client_; }  // of its latest task
  int pid() const { return channel_.peer(); }
  gpu::Lease* lease() const { return lease_.get(); }

 private:
  void read_output();
  void send_task();
  std::optional<Attempt> read_messages();
  std::optional<Attempt> take_ending();
  Attempt end_task();

  const Job& job_;
  ClientFolders& folders_;
  int client_;
  std::unique_ptr<gpu::Lease> lease_;
  Path socket_;
  Channel channel_;
  Descriptor output_;
  std::string program_name_;
  std::unique_ptr<Process> process_;
  std::optional<Task> task_;
  TaskFiles files_;
  Descriptor data_;
  Stopwatch watch_;
  double starting_seconds_ = 0;
  std::string heading_;  // for the log, before the task's first output
  std::string recent_output_;
  std::string kill_reason_;
  bool has_greeted_ = false;
  bool has_replied_ = false;
  bool is_leaving_ = false;
  bool has_gone_ = false;
};

}  // namespace covey::workers
