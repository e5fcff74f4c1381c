// The global model in a device's memory.
#pragma once

#include "engine/device.h"
#include "engine/host_state.h"
#include "engine/model_arrays.h"
#include "federation/trainer.h"

namespace covey {

class DeviceModel final : public GlobalModel {
 public:
  DeviceModel(Device& device, std::shared_ptr<const ModelArrays> arrays, int run,
              std::vector<OptimizerState> states, int threads);

  static int64_t bytes_needed(const WeightLayout& layout, const std::vector<OptimizerState>& states);

  std::vector<ChangingTensor> changing_tensors() const override;
  std::vector<std::string> counters() const override;
  void start_sum(const std::function<void(std::span<float>)>& fill) override;
  void step(const ServerRule& rule, double total_weight) override;
  void step_along(const Tensors& direction, const ServerRule& rule, double total_weight) override;
  void wait() override { device_.wait(); }
  Tensors fetch_mean(double total_weight) override;
  Tensors fetch_weights() override;
  Tensors take_side_sum(int side) override;
  ModelState save() override;
  void restore(const ModelState& state) override;

  // Queues the step that `step` is about to be asked for, with the total weight read on the device. If that
  // proves to be 0, nothing moves, and the step must be forgotten.
  void step_ahead(const ServerRule& rule, const FactorTotals* totals);
  void forget_step_ahead() { has_stepped_ahead_ = false; }

  // Changes whenever the weights may have.
  int64_t version() const { return version_; }

  HostState& host_state() { return host_state_; }
  float* weights() const { return arrays_->weights(run_); }
  float* sum() const { return arrays_->sum(run_); }
  int first_sum() const { return arrays_->first_sum(run_); }

  // Gives the device these vectors of the server's state.
  void upload_shared(const std::vector<std::string>& vectors);

  // For engines that share a cohort, in the layout's order. The weights may be only the first of them.
  const WeightLayout& layout() const { return layout_; }
  void read_weights(std::span<float> floats) { device_.download(std::as_writable_bytes(floats), weights()); }
  void write_weights(std::span<const float> floats);
  void take_sum(std::vector<float>& floats);  // with the side sums, and leaves them zero
  void write_sum(std::span<const float> floats) { device_.upload_all(sum(), floats); }

  // What `add` adds to an empty sum. The pending sum waits on the host meanwhile, for any number of calls.
  Tensors isolate(const std::function<void()>& add);

  // Brings the pending sum back, if `isolate` has set it aside. It must be there before it is added to.
  void reinstate_sum();

 private:
  void step_floats(const ServerRule& rule, double scale, const FactorTotals* totals = nullptr);

  // The floats that can change, which come first.
  void download_changing(const void* source, std::vector<float>& floats) const;

  Device& device_;
  std::shared_ptr<const ModelArrays> arrays_;
  int run_;
  const WeightLayout& layout_;
  HostState host_state_;
  Metadata metadata_;
  std::vector<OptimizerState> states_;
  int threads_;
  std::vector<Memory> state_memory_;
  std::vector<float> staging_;  // kept, because fresh pages cost more than the copy
  std::vector<float> set_aside_;
  bool sum_is_aside_ = false;
  bool has_stepped_ahead_ = false;
  int64_t version_ = 0;
};

}  // namespace covey
