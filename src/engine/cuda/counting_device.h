// A GPU that runs nothing, and counts what it is asked to run. The engine drives it as it would a real one,
// so the count follows the real plan, waves and launches.
#pragma once

#include "engine/cuda/gpu_sizing.h"
#include "engine/cuda/target.h"

namespace covey::cuda {

class CountingDevice final : public GpuSizing {
 public:
  CountingDevice(int64_t total_bytes, Target target, WorkLog& log)
      : GpuSizing(total_bytes), total_bytes_(total_bytes), target_(std::move(target)), log_(&log) {}

  DeviceTraits traits() const override { return target_.traits(); }
  void log_work(WorkLog& log) override { log_ = &log; }
  Memory allocate(int64_t bytes) override;
  int64_t free_bytes() override { return total_bytes_ - allocated_bytes_; }
  void upload(void* /*target*/, std::span<const std::byte> /*source*/) override {}
  void download(std::span<std::byte> /*target*/, const void* /*source*/) override {}
  void zero(void* /*target*/, int64_t /*bytes*/) override {}
  void wait() override {}
  std::unique_ptr<Executor> bind(const Plan& plan, const Frame& frame,
                                 const Concurrency& concurrency) override;
  void server_step(const ServerStep& step, int threads) override;
  DeviceUsage usage() override {
    return {"cuda", "the GPU that is assumed", std::nullopt, 0, allocated_bytes_};
  }

 private:
  int64_t total_bytes_;
  Target target_;
  WorkLog* log_;
  int64_t allocated_bytes_ = 0;
};

}  // namespace covey::cuda
