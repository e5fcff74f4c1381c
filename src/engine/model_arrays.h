// The global weights, the pending sums and the shared vectors of several runs, each a fixed distance from the
// last, so that one launch can serve the clients of all.
#pragma once

#include "engine/device.h"
#include "engine/weight_layout.h"

namespace covey {

// How many arrays of the changing weights' size an algorithm needs, beyond the one sum.
struct FurtherArrays {
  int side_sums = 0;
  int shared = 0;
};

class ModelArrays {
 public:
  // All zero.
  ModelArrays(Device& device, WeightLayout layout, int runs, FurtherArrays further = {})
      : layout_(std::move(layout)),
        further_(further),
        weights_(device.zeros(runs * layout_.total_floats())),
        sums_(device.zeros(runs * sum_floats())),
        shared_(further.shared > 0 ? device.zeros(runs * shared_floats()) : Memory()) {}

  const WeightLayout& layout() const { return layout_; }
  float* weights(int run) const { return data_of<float>(weights_) + run * layout_.total_floats(); }

  // A run's side sums follow its first.
  int first_sum(int run) const { return run * (1 + further_.side_sums); }
  float* sum(int run) const { return data_of<float>(sums_) + run * sum_floats(); }
  int64_t sum_floats() const { return (1 + further_.side_sums) * layout_.changing_floats(); }

  float* shared(int run) const { return data_of<float>(shared_) + run * shared_floats(); }
  int64_t shared_floats() const { return further_.shared * layout_.changing_floats(); }

 private:
  WeightLayout layout_;
  FurtherArrays further_;
  Memory weights_;
  Memory sums_;
  Memory shared_;
};

}  // namespace covey
