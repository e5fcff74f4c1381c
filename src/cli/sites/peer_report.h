// A peer's progress line and summary, from the rounds that it adopts and the tasks that it does.
#pragma once

#include <mutex>

#include "cli/progress.h"
#include "cli/sites/site_progress.h"
#include "swarm/replica.h"

namespace covey {

// Its methods are safe in any thread.
class PeerReport {
 public:
  PeerReport(const Job& job, int classes, std::string name, std::vector<DeviceUsage> devices);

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
  SiteProgress own_lines_;
  Progress lines_;
};

}  // namespace covey
