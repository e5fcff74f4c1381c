#pragma once

#include <map>

#include "engine/cuda/launcher.h"
#include "engine/device.h"
#include "gpu/busy_meter.h"

namespace covey::cuda {

// Every kernel covers all the clients that are still training. A step is one CUDA graph, which reads each
// client's progress from the device's memory, so the host only has to replay it the right number of times.
class CudaExecutor final : public Executor {
 public:
  CudaExecutor(gpu::Stream& stream, gpu::BusyMeter& meter, Launcher& launcher, const Tuning& tuning,
               Plan plan, const Frame& frame, int capacity);

  void run_clients(std::span<const Slot> slots) override;
  void combine(const WaveTotals& wave) override;

 private:
  Coverage covering(int slots) const { return {frame_, slots, plan_.client_rows}; }

  const gpu::Owned& step_graph(int unfinished);

  gpu::Stream& stream_;
  gpu::BusyMeter& meter_;
  Launcher& launcher_;
  Tuning tuning_;
  Plan plan_;
  Frame frame_;
  int capacity_;
  std::map<int, gpu::Owned> step_graphs_;
};

}  // namespace covey::cuda
