// `covey run`: a whole federation on this machine, as one run or as a sweep.
#pragma once

#include "app/run.h"
#include "cluster/coordinator.h"

namespace covey {

struct SweepResult {
  Path folder;
  std::vector<RunResult> runs;
  int stop_status = 0;  // the exit status for a signal that stopped it, or 0
};

class Simulation {
 public:
  // Opens the jobs. `ranks` is null unless this is rank 0 of several. The arguments must outlive it.
  Simulation(const JobOptions& job_options, const RunOptions& options, cluster::Group* ranks);

  std::vector<Variant>& variants() { return variants_; }

  // Either may be called once, and takes the variants. Both throw if the first runs cannot start.
  RunResult run(const RunObserver& observer);
  SweepResult sweep(const RunObserver& observer);

 private:
  void simulate(std::span<Run* const> group, const RunObserver& observer);

  const JobOptions& job_options_;
  const RunOptions& options_;
  std::optional<cluster::Coordinator> launched_;
  std::vector<Variant> variants_;
};

}  // namespace covey
