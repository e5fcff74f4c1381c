// The global weights and the pending sums of several runs, each a fixed distance from the last, so that one
// launch can serve the clients of all.
#pragma once

#include "engine/device.h"
#include "engine/weight_layout.h"

namespace covey {

class ModelArrays {
 public:
  // All zero.
  ModelArrays(Device& device, WeightLayout layout, int runs)
      : layout_(std::move(layout)),
        weights_(device.zeros(runs * layout_.total_floats())),
        sums_(device.zeros(runs * layout_.changing_floats())) {}

  const WeightLayout& layout() const { return layout_; }
  float* weights(int run) const { return data_of<float>(weights_) + run * layout_.total_floats(); }
  float* sum(int run) const { return data_of<float>(sums_) + run * layout_.changing_floats(); }

 private:
  WeightLayout layout_;
  Memory weights_;
  Memory sums_;
};

}  // namespace covey
