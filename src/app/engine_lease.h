// The native engine's share of a GPU. It takes all that the GPU has to give, sizes its waves to that, and
// then gives back the rest.
#pragma once

#include "engine/cuda/cuda_device.h"
#include "engine/evaluator.h"
#include "gpu/lease.h"

namespace covey {

class EngineLease {
 public:
  // Waits for room on one of the GPUs. Ranks that share it come in turn, and leave the later ones their
  // parts.
  EngineLease(std::vector<gpu::GpuInfo> gpus, std::string label, Share share);

  gpu::GpuInfo gpu() const { return lease_.value().gpus().front(); }

  // Keeps the device from the memory that others have reserved and not yet taken.
  void limit(cuda::CudaDevice& device);

  // Waits to have the GPU to itself. False if it had that already, or never can.
  bool wait_for_whole_gpu();

  // Once the device has allocated all that it will.
  void shrink();

 private:
  gpu::Monitor monitor_;
  std::string label_;
  int sharers_;
  std::optional<gpu::Lease> lease_;
  cuda::CudaDevice* device_ = nullptr;
};

}  // namespace covey
