// Chooses where a job runs. Nothing falls back to the CPU without saying so.
#pragma once

#include <memory>
#include <string>

#include "cli/engine_lease.h"
#include "engine/engine.h"
#include "job/job.h"

namespace covey {

struct OpenDevice {
  std::unique_ptr<EngineLease> lease;  // null on the CPU
  std::unique_ptr<Device> device;
  std::string precision;  // never "auto"

  // Waits for the whole GPU, if the runs do not fit beside its other holders.
  std::shared_ptr<Engine> make_engine(const Graph& graph, const Dataset& dataset,
                                      const std::vector<EngineOptions>& runs) const;
};

// Throws if the GPU's kernels do not give the CPU's results.
std::unique_ptr<cuda::CudaDevice> open_checked(const gpu::Driver& driver, const gpu::GpuInfo& gpu,
                                               Precision precision);

// `wanted` is auto, cpu or cuda. A GPU has passed its check against the CPU by the time that it is returned.
OpenDevice open_device(const std::string& wanted, const Job& job);

}  // namespace covey
