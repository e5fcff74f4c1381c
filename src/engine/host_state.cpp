#include "engine/host_state.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace covey {

void HostState::restore(const Tensors& weights) {
  values_.assign(parameters_.size(), {});
  for (size_t id = 0; id < parameters_.size(); ++id) {
    if (parameters_[id].role != Parameter::Role::OnHost) continue;
    const std::span<const std::byte> bytes = weights.bytes(weights.at(parameters_[id].name));
    values_[id].assign(bytes.begin(), bytes.end());
  }
}

void HostState::complete(Tensors& weights) const {
  for (size_t id = 0; id < values_.size(); ++id) {
    const Parameter& parameter = parameters_[id];
    if (parameter.role == Parameter::Role::OnHost) {
      std::ranges::copy(values_[id], weights.add(parameter.name, parameter.type, parameter.shape).begin());
    }
    for (const std::string& alias : parameter.aliases) {
      const std::span<std::byte> copy = weights.add(alias, parameter.type, parameter.shape);
      std::ranges::copy(weights.bytes(weights.at(parameter.name)), copy.begin());
    }
  }
}

void HostState::step(double total_weight) {
  for (size_t id = 0; id < values_.size(); ++id) {
    if (parameters_[id].ticks == 0) continue;
    uint64_t count = 0;  // unsigned, so that a count from a damaged file wraps
    std::memcpy(&count, values_[id].data(), sizeof count);
    // Whether a half rounds up depends on the count's parity, and on nothing else of it.
    const uint64_t odd = count % 2;
    count +=
        std::llrint(static_cast<double>(odd) + parameters_[id].ticks * weighted_steps_ / total_weight) - odd;
    std::memcpy(values_[id].data(), &count, sizeof count);
  }
  weighted_steps_ = 0;
}

}  // namespace covey
