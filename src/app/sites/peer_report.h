// A peer's progress and summary, from the rounds that it adopts and the tasks that it does.
#pragma once

#include <mutex>

#include "app/observers.h"
#include "base/clock.h"
#include "net/terms.h"
#include "swarm/replica.h"

namespace covey {

// They are called from several threads, but one at a time.
struct PeerObserver {
  RunObserver run;
  std::function<void(const net::Task&, const net::Answer&)> after_task;
  ResultObserver finished;
};

// Its methods are safe in any thread.
class PeerReport {
 public:
  PeerReport(const Job& job, int classes, std::string name, std::vector<DeviceUsage> devices,
             const PeerObserver& observer);

  void after_task(const net::Task& task, const net::Answer& answer, std::vector<DeviceUsage> devices);
  void after_round(const swarm::Entry& entry, const swarm::State& state);

  Summary summary();

 private:
  const std::string name_;
  const std::vector<DeviceUsage> devices_at_start_;
  std::recursive_mutex mutex_;
  std::vector<DeviceUsage> devices_;
  std::optional<Placement> placement_;
  std::optional<int> first_round_;
  RunProgress progress_;
  Stopwatch watch_;
  std::function<void(const net::Task&, const net::Answer&)> tell_of_task_;
  RoundObserver tell_of_round_;
};

}  // namespace covey
