// Machines that run in fake time, and the faults that befall them.
//
// A fault comes at a step: a message, a call to etcd, a sync of the disk or a task. So faults land between
// the steps of a protocol, and mostly on whoever is busy. Each thread draws from its own stream, so a seed
// gives the same faults again unless threads that run at the same instant change places.
#pragma once

#include <array>
#include <chrono>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "protocol/fakes/fake_time.h"
#include "support/scratch_folder.h"

namespace covey::testing {

struct Machine {
  std::string name;

  // One life of its process. After a crash, the next has a copy of the folder as it was at that instant.
  // Whatever it throws fails the schedule.
  std::function<void(const Path& folder)> main;

  // Whether to start it, when it is not running.
  std::function<bool()> is_wanted;
};

// Its methods are safe in any thread.
class Schedule {
 public:
  static constexpr int kEtcdMachine = 7;

  // One step in `spacing` has a fault, until there have been `faults`.
  explicit Schedule(int faults = 0, int spacing = 1) : faults_left_(faults), spacing_(spacing) {}

  // Until none runs or is wanted. That they never get there is a failure.
  void run(const std::vector<Machine>& machines);

  // What becomes of the step itself.
  struct Fate {
    double delay = 0;
    bool fails = false;  // and that shows at once
    bool hangs = false;
  };

  // This may first pause the calling process, cut its machine off, or crash it.
  Fate step(std::string_view what);

  // When something that is sent now arrives, which is after any cut between the two.
  double arrival(int from, int to, double delay) const;

  Path folder_of(int machine) const;

  void require(bool holds, const std::string& invariant);
  std::vector<std::string> failures() const;
  int faults() const { return faults_; }

 private:
  struct Life {
    FakeProcess process;
    std::atomic<bool> has_ended = false;
    std::jthread thread = {};
  };

  Life& start(const Machine& machine, int index, int number);
  void cut(int machine, double seconds);
  void crash(FakeProcess& process, bool loses_power);

  const ScratchFolder root_;
  std::atomic<int> faults_left_;
  std::atomic<int> faults_ = 0;
  const int spacing_;
  int machines_ = 0;
  std::array<std::atomic<int>, kEtcdMachine> crashes_{};
  std::array<std::array<std::atomic<double>, kEtcdMachine + 1>, kEtcdMachine + 1> cut_until_{};
  std::list<Life> lives_;

  mutable std::mutex mutex_;
  std::vector<std::string> failures_;
};

// A whole number of milliseconds, so that threads often wake together.
double random_seconds(double least, double most);

// For a timed wait on a condition.
std::chrono::steady_clock::time_point as_instant(double seconds);

// Whether `fake_seconds` has reached it, to the clock's own precision.
inline bool has_come(double seconds) {
  return std::chrono::steady_clock::now() >= as_instant(seconds);
}

}  // namespace covey::testing
