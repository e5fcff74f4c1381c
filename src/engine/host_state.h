// The part of a model's state that no kernel touches: counters, other tensors that are not float32, and the
// further names of shared ones.
#pragma once

#include <utility>
#include <vector>

#include "model/graph.h"
#include "tensor/tensors.h"

namespace covey {

class HostState {
 public:
  // The parameters must outlive this.
  explicit HostState(const std::vector<Parameter>& parameters) : parameters_(parameters) {}

  void restore(const Tensors& weights);

  // Adds what this holds to the tensors that came from the device.
  void complete(Tensors& weights) const;

  // A counter's update follows from the number of steps, so its mean needs only their weighted sum.
  void add_steps(double weighted_steps) { weighted_steps_ += weighted_steps; }
  double take_steps() { return std::exchange(weighted_steps_, 0); }

  // Gives each counter the clients' mean, rounded half to even.
  void step(double total_weight);

 private:
  const std::vector<Parameter>& parameters_;
  std::vector<std::vector<std::byte>> values_;  // by parameter
  double weighted_steps_ = 0;
};

}  // namespace covey
