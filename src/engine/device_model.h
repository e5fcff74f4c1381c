// The global model in a device's memory.
#pragma once

#include "engine/device.h"
#include "engine/host_state.h"
#include "engine/weight_layout.h"
#include "federation/trainer.h"

namespace covey {

class DeviceModel final : public GlobalModel {
 public:
  DeviceModel(Device& device, WeightLayout layout, std::vector<OptimizerState> states, int threads);

  static int64_t bytes_needed(const WeightLayout& layout, const std::vector<OptimizerState>& states);

  std::vector<ChangingTensor> changing_tensors() const override;
  std::vector<std::string> counters() const override;
  void start_sum(const std::function<void(std::span<float>)>& fill) override;
  void step(const ServerRule& rule, double total_weight) override;
  void step_along(const Tensors& direction, const ServerRule& rule, double total_weight) override;
  void wait() override { device_.wait(); }
  ModelState save() override;
  void restore(const ModelState& state) override;

  HostState& host_state() { return host_state_; }
  float* weights() const { return data_of<float>(weights_); }
  float* sum() const { return data_of<float>(sum_); }

  // What `add` adds to an empty sum. The pending sum waits on the host meanwhile, for any number of calls.
  Tensors isolate(const std::function<void()>& add);

  // Brings the pending sum back, if `isolate` has set it aside. It must be there before it is added to.
  void reinstate_sum();

 private:
  Memory zeros(int64_t floats) const;
  void step_floats(const ServerRule& rule, float scale);

  // The floats that can change, which come first.
  void download_changing(const Memory& memory, std::vector<float>& floats) const;

  Device& device_;
  WeightLayout layout_;
  HostState host_state_;
  std::vector<OptimizerState> states_;
  int threads_;
  Memory weights_;
  Memory sum_;
  std::vector<Memory> state_memory_;
  std::vector<float> staging_;  // kept, because fresh pages cost more than the copy
  std::vector<float> set_aside_;
  bool sum_is_aside_ = false;
};

}  // namespace covey
