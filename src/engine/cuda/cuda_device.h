#pragma once

#include "engine/cuda/gpu_sizing.h"
#include "engine/cuda/launcher.h"
#include "gpu/busy_meter.h"
#include "gpu/stream.h"

namespace covey::cuda {

constexpr int kOldestCapability = 70;
constexpr int kTensorCoreCapability = 80;

class CudaDevice final : public GpuSizing {
 public:
  CudaDevice(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const void* kernel_image,
             Precision precision);

  // Applies to plans bound from now on.
  const Tuning& tuning() const { return tuning_; }
  void set_tuning(const Tuning& tuning) { tuning_ = tuning; }

  // Memory that is free but promised to other processes.
  void keep_free(int64_t bytes) { kept_bytes_ = bytes; }

  Memory allocate(int64_t bytes) override { return stream_.allocate(bytes); }
  int64_t free_bytes() override;
  void upload(void* target, std::span<const std::byte> source) override { stream_.upload(target, source); }
  void download(std::span<std::byte> target, const void* source) override {
    stream_.download(target, source);
  }
  void zero(void* target, int64_t bytes) override { stream_.zero(target, bytes); }
  void wait() override { stream_.wait(); }

  std::unique_ptr<Executor> bind(const Plan& plan, const Frame& frame,
                                 const Concurrency& concurrency) override;
  void server_step(const ServerStep& step, int threads) override;
  DeviceUsage usage() override;

 private:
  gpu::Stream stream_;
  gpu::BusyMeter meter_;
  Launcher launcher_;
  Tuning tuning_;
  int64_t kept_bytes_ = 0;
};

}  // namespace covey::cuda
