// A client's state as a device holds it: each of the rule's vectors, laid out as the changing weights are,
// and then the personal tensors. A store holds the same by name, in PyTorch's order, whatever the plan.
#pragma once

#include "engine/weight_layout.h"
#include "federation/client_rule.h"
#include "federation/client_store.h"

namespace covey {

// It has no tensors if clients keep nothing.
StateDescription describe_state(const std::vector<Parameter>& parameters, const ClientRule& rule);

class StateLayout {
 public:
  // The weights' layout must outlive it.
  StateLayout(const WeightLayout& weights, const ClientRule& rule);

  int64_t floats() const { return personal_offset() + weights_.personal_floats(); }
  int64_t personal_offset() const { return vectors_ * weights_.changing_floats(); }

  // The padding between tensors becomes zero.
  void pack(const Tensors& state, std::span<float> floats) const;
  Tensors unpack(std::span<const float> floats) const;

 private:
  struct Entry {
    std::string name;
    const Parameter* parameter;
    int64_t offset;
  };

  const WeightLayout& weights_;
  int64_t vectors_;
  std::vector<Entry> entries_;
};

}  // namespace covey
