// Wires the engine to several GPUs in this process, or to the ranks that a launcher started.
#pragma once

#include <thread>

#include "app/open_device.h"
#include "app/options.h"
#include "app/run_inputs.h"
#include "cluster/coordinator.h"

namespace covey {

// Runs whose clients train as one cohort, with their data and models. The jobs must outlive it.
struct RunGroup {
  RunInputs inputs = {};
  std::vector<const Job*> jobs = {};
  std::vector<RunInputs::Prepared> prepared = {};

  RunInputs::Prepared& add(Job& job);

  // One rank's.
  std::shared_ptr<Engine> make_engine(const OpenDevice& opened, Share share,
                                      std::optional<int> parallel) const;
  cluster::RankTerms terms(const OpenDevice& opened) const;
};

cluster::RankResources resources_with(const std::vector<gpu::GpuInfo>& gpus);
OpenDevice open_assigned(const cluster::DeviceAssignment& assigned, std::vector<gpu::GpuInfo> gpus,
                         const Job& job);

// A helper on a thread for each GPU but the first.
class GpuThreads {
 public:
  // The runs must outlive this, and be complete by the time that the coordinator opens.
  GpuThreads(const std::vector<gpu::GpuInfo>& gpus, const RunGroup& runs);

  cluster::Coordinator& coordinator() { return coordinator_; }

 private:
  std::vector<std::unique_ptr<cluster::Group>> ranks_;
  std::vector<std::jthread> threads_;
  cluster::Coordinator coordinator_;  // last, so that it dismisses the threads before they are joined
};

// All that a launched rank other than 0 does.
void help_as_rank(cluster::Group& group, const JobOptions& job_options, const RunOptions& options);

}  // namespace covey
