#include "engine/state_layout.h"

#include <algorithm>

namespace covey {
namespace {

// Calls take(name, parameter's id, vector), where the personal tensors come after the last vector.
template <class Take>
void for_each_kept(const std::vector<Parameter>& parameters, const ClientRule& rule, Take take) {
  for (size_t vector = 0; vector <= rule.state.size(); ++vector) {
    const bool is_personal = vector == rule.state.size();
    for (ParameterId id = 0; id < std::ssize(parameters); ++id) {
      const Parameter& parameter = parameters[id];
      const bool is_kept = parameter.role == Parameter::Role::Trained ||
                           (parameter.role == Parameter::Role::Statistic && parameter.type.is_real() &&
                            (is_personal || rule.own_model_pull));
      if (is_kept && parameter.is_personal == is_personal)
        take((is_personal ? kPersonal : rule.state[vector].name) + ("/" + parameter.name), id,
             static_cast<int64_t>(vector));
    }
  }
}

}  // namespace

StateDescription describe_state(const std::vector<Parameter>& parameters, const ClientRule& rule) {
  StateDescription description;
  for_each_kept(parameters, rule, [&](const std::string& name, ParameterId id, int64_t /*vector*/) {
    const Parameter& parameter = parameters[id];
    description.tensors.push_back({name, parameter.type, parameter.shape});
    for (const std::string& alias : parameter.aliases) description.aliases[alias] = parameter.name;
  });
  return description;
}

StateLayout::StateLayout(const WeightLayout& weights, const ClientRule& rule)
    : weights_(weights), vectors_(std::ssize(rule.state)) {
  for_each_kept(weights.parameters(), rule, [&](const std::string& name, ParameterId id, int64_t vector) {
    const int64_t start =
        vector * weights.changing_floats() - (vector == vectors_ ? weights.personal_start() : 0);
    entries_.push_back({name, &weights.parameters()[id], start + weights.offset(id)});
  });
}

void StateLayout::pack(const Tensors& state, std::span<float> floats) const {
  for (const auto& [name, parameter, offset] : entries_) {
    const std::span<const float> values = state.floats(state.at(name));
    parameter->layout().store(values.data(), &floats[offset]);
    std::ranges::fill(floats.subspan(offset, padded_floats(*parameter)).subspan(values.size()), 0.0F);
  }
}

Tensors StateLayout::unpack(std::span<const float> floats) const {
  std::vector<TensorInfo> tensors;
  for (const Entry& entry : entries_) tensors.push_back({entry.name, kFloat32, entry.parameter->shape});
  Tensors state;
  state.reserve(tensors);
  for (const auto& [name, parameter, offset] : entries_)
    parameter->layout().load(&floats[offset], state.add_floats(name, parameter->shape).data());
  return state;
}

}  // namespace covey
