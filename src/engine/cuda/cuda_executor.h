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
  CudaExecutor(gpu::Stream& stream, gpu::BusyMeter& meter, Launcher& launcher, Target target, Plan plan,
               const Frame& frame, int capacity);

  void run_clients(std::span<const Slot> slots) override;
  void combine(const WaveShare& wave) override;

 private:
  struct PreparedStep {
    Launches launches;
    gpu::Owned graph;  // null where graphs are switched off
  };

  using Queue = std::vector<std::function<void()>>;

  Coverage covering(int slots) const { return {frame_, slots, plan_.client_rows}; }

  const PreparedStep& step_for(int unfinished);
  void append(const Launches& launches, Queue& queue);
  void enqueue(const Queue& queue);

  gpu::Stream& stream_;
  gpu::BusyMeter& meter_;
  Launcher& launcher_;
  Target target_;
  Plan plan_;
  Frame frame_;
  int capacity_;
  std::map<int, PreparedStep> steps_;
};

}  // namespace covey::cuda
