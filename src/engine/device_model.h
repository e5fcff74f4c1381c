// The global model in a device's memory.
#pragma once

#include "engine/device.h"
#include "engine/weight_layout.h"
#include "federation/trainer.h"

namespace covey {

class DeviceModel final : public GlobalModel {
 public:
  DeviceModel(Device& device, WeightLayout layout, bool has_momentum, int threads);

  static int64_t bytes_needed(const WeightLayout& layout, bool has_momentum);

  void step(const ServerRule& rule, float scale) override;
  void wait() override { device_.wait(); }
  ModelState save() override;
  void restore(const ModelState& state) override;

  float* weights() const { return data_of<float>(weights_); }
  float* sum() const { return data_of<float>(sum_); }

  // What `add` adds to the pending sum, which is left as it was.
  Tensors isolate(const std::function<void()>& add);

 private:
  Memory zeros() const;
  std::vector<float> download(const Memory& memory) const;

  Device& device_;
  WeightLayout layout_;
  int threads_;
  Memory weights_;
  Memory sum_;
  Memory velocity_;
};

}  // namespace covey
