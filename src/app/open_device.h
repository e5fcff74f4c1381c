// Chooses where a job runs. Nothing falls back to the CPU without saying so.
#pragma once

#include <memory>
#include <string>

#include "app/engine_lease.h"
#include "engine/engine.h"
#include "job/job.h"

namespace covey {

struct OpenDevice {
  std::unique_ptr<EngineLease> lease;  // null on the CPU
  std::unique_ptr<Device> device;
  std::string precision;  // never "auto"

  // Null on the CPU.
  cuda::CudaDevice* gpu() const { return dynamic_cast<cuda::CudaDevice*>(device.get()); }

  // All that decides their rounding, besides the device, once the engine is made. Empty for the CPU's usual
  // ones.
  std::string kernels(const Plan& plan) const;

  // Waits for the whole GPU, if the runs do not fit beside its other holders. If the driver refuses memory
  // that seemed free, as a Jetson's can, it tries again with less.
  std::shared_ptr<Engine> make_engine(const Graph& graph, const Dataset& dataset,
                                      const std::vector<EngineOptions>& runs) const;
};

// Those of the variable COVEY_KERNELS.
Switches chosen_switches();

// Throws if the GPU's kernels do not give the CPU's results.
std::unique_ptr<cuda::CudaDevice> open_checked(const gpu::Driver& driver, const gpu::GpuInfo& gpu,
                                               Precision precision);

// Those that the job may use, in their order on the machine. None means the CPU. `wanted` is auto, cpu or
// cuda.
std::vector<gpu::GpuInfo> usable_gpus(const std::string& wanted, const Job& job);

// Takes one of the GPUs, which has passed its check against the CPU by the time that it is returned.
OpenDevice open_one_of(std::vector<gpu::GpuInfo> gpus, const Job& job, Share share = {});

inline OpenDevice open_device(const std::string& wanted, const Job& job) {
  return open_one_of(usable_gpus(wanted, job), job);
}

}  // namespace covey
