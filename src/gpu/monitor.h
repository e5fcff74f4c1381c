// The GPUs that this process may use, and what each is doing.
#pragma once

#include <map>
#include <memory>

#include "base/clock.h"
#include "gpu/nvml.h"

namespace covey::gpu {

// Those within CUDA_VISIBLE_DEVICES, from NVML or else the CUDA driver. Empty if neither shows any.
std::vector<GpuInfo> find_gpus();

// The CUDA driver's GPUs, each joined to NVML's if that knows it.
std::vector<GpuInfo> with_nvml(std::vector<GpuInfo> gpus);

// What CUDA makes of a value of CUDA_VISIBLE_DEVICES, given the GPUs in its order.
std::vector<GpuInfo> visible_among(const std::vector<GpuInfo>& gpus, const std::string& variable);

class Monitor {
 public:
  explicit Monitor(std::vector<GpuInfo> gpus) : gpus_(std::move(gpus)) {}

  const std::vector<GpuInfo>& gpus() const { return gpus_; }

  // Null for a GPU that is not among them.
  const GpuInfo* find(const std::string& key) const;

  // One no older than `seconds`.
  const Reading& read(const GpuInfo& gpu, double seconds = 0);

  void read_all() {
    for (const GpuInfo& gpu : gpus_) read(gpu);
  }

 private:
  struct Known {
    Reading reading;
    Stopwatch age;
    std::shared_ptr<void> context;  // without NVML, only a context can ask for the free memory
  };

  static int64_t free_bytes_by_cuda(const GpuInfo& gpu, std::shared_ptr<void>& context);

  std::vector<GpuInfo> gpus_;
  std::map<std::string, Known> known_;
};

}  // namespace covey::gpu
