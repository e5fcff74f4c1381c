#pragma once

#include "engine/cuda/gpu_sizing.h"
#include "engine/cuda/launcher.h"
#include "engine/cuda/stepwise_executor.h"
#include "gpu/busy_meter.h"
#include "gpu/transfers.h"

namespace covey::cuda {

constexpr int kOldestCapability = 70;
constexpr int kTensorCoreCapability = 80;

class CudaDevice final : public GpuSizing {
 public:
  CudaDevice(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const void* kernel_image,
             Precision precision, const Switches& switches = {});

  gpu::Stream& stream() { return stream_; }
  Launcher& launcher() { return launcher_; }

  // Changes apply to plans that are made from now on. So does an inspector, until it is replaced by none.
  Target& target() { return target_; }
  void inspect_with(Inspector inspector) { inspector_ = std::move(inspector); }

  // The part of the target's tuning that the plans bound so far can use.
  const Tuning& tuning_in_use() const { return tuning_in_use_; }

  // Memory that is free but promised to other processes.
  void keep_free(int64_t bytes) { kept_bytes_ = bytes; }

  // For when the driver has refused memory that seemed free. False if there is no less to take.
  bool take_less_than(const gpu::OutOfMemory& refusal);

  Memory allocate(int64_t bytes) override { return stream_.allocate(bytes); }
  int64_t free_bytes() override;
  DeviceTraits traits() const override { return target_.traits(); }
  void upload(void* target, std::span<const std::byte> source) override { transfers_.upload(target, source); }
  void download(std::span<std::byte> target, const void* source) override {
    transfers_.download(target, source);
  }
  std::function<void()> start_download(std::span<std::byte> target, const void* source) override {
    return transfers_.start_download(target, source);
  }
  void zero(void* target, int64_t bytes) override { stream_.zero(target, bytes); }
  void wait() override { stream_.wait(); }

  std::unique_ptr<Executor> bind(const Plan& plan, const Frame& frame,
                                 const Concurrency& concurrency) override;
  void server_step(const ServerStep& step, int threads) override;
  DeviceUsage usage() override;
  void log_work(WorkLog& log) override;

 private:
  gpu::Stream stream_;
  gpu::Transfers transfers_;
  gpu::BusyMeter meter_;
  Launcher launcher_;
  Target target_;
  Memory partials_;
  Memory tickets_;
  Inspector inspector_;
  WorkLog* log_ = nullptr;
  Tuning tuning_in_use_;
  int64_t kept_bytes_ = 0;
  int64_t most_bytes_ = INT64_MAX;
};

// At the device's precision. The bytes are those of a copy too large for its caches, in and out.
PeakRates measure_peak_rates(CudaDevice& gpu);

}  // namespace covey::cuda
