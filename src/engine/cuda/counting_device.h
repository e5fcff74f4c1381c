// A GPU that runs nothing, and counts what it is asked to run. The engine drives it as it would a real one,
// so the count follows the real plan, waves and launches.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/cuda/gpu_sizing.h"
#include "engine/cuda/matmul_launch.h"

namespace covey::cuda {

// One instruction's total.
struct CountedWork {
  std::string stage;
  std::string kernel;  // as it was first launched
  std::string sizes;
  int64_t launches = 0;
  double operations = 0;
  double bytes = 0;
};

class CountingDevice final : public GpuSizing {
 public:
  CountingDevice(int64_t total_bytes, const Tuning& tuning)
      : GpuSizing(total_bytes), total_bytes_(total_bytes), tuning_(tuning) {}

  // What has been asked for since the last call, in the order of first use.
  std::vector<CountedWork> take_work();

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
  class Counter;

  // `source` identifies the line, and `first` names it if it is new.
  CountedWork& line_for(const void* source, const CountedWork& first);

  int64_t total_bytes_;
  Tuning tuning_;
  int64_t allocated_bytes_ = 0;
  std::vector<CountedWork> work_;
  std::map<const void*, size_t> lines_;
};

}  // namespace covey::cuda
