// What a run's workers were seen to do on their GPUs.
#pragma once

#include "base/clock.h"
#include "federation/trainer.h"
#include "gpu/lease.h"

namespace covey::workers {

class GpuMeter {
 public:
  static constexpr double kSampleSeconds = 0.1;

  // Of the GPUs among `choices`.
  GpuMeter(gpu::Monitor& monitor, const gpu::Request& choices);

  // Adds what a lease's processes use, as of readings no older than `seconds`, to its task's placement. That
  // starts as unused, with a peak of 0.
  void measure(gpu::Lease& lease, double seconds, Placement& placement);

  // Once the lease has been given up.
  void forget(const gpu::Lease& lease);

  // Adds the time since the last call to each GPU that is held, by how busy it is.
  void tick();

  std::vector<DeviceUsage> usage() const;

 private:
  struct Card {
    const gpu::GpuInfo* gpu;
    DeviceUsage usage;
    std::map<const gpu::Lease*, int64_t> bytes = {};
  };

  gpu::Monitor& monitor_;
  std::vector<Card> cards_;
  Stopwatch since_tick_;
};

}  // namespace covey::workers
