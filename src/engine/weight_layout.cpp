#include "engine/weight_layout.h"

#include <algorithm>

#include "base/error.h"

namespace covey {

using Role = Parameter::Role;

WeightLayout::WeightLayout(std::vector<Parameter> parameters, const std::vector<bool>& factored)
    : parameters_(std::move(parameters)), offsets_(parameters_.size()) {
  const auto place_all = [&](Role role, bool are_factored) {
    for (size_t id = 0; id < parameters_.size(); ++id) {
      if (parameters_[id].role != role || factored[id] != are_factored) continue;
      offsets_[id] = total_floats_;
      total_floats_ += padded_floats(parameters_[id]);
    }
    return total_floats_;
  };
  statistic_floats_ = place_all(Role::Statistic, false);
  stored_floats_ = place_all(Role::Trained, false);
  changing_floats_ = place_all(Role::Trained, true);
  place_all(Role::Frozen, false);
}

int64_t WeightLayout::offset(ParameterId id) const {
  return id == kAllParameters ? 0 : offsets_[id];
}

std::vector<float> WeightLayout::pack(const Tensors& tensors, Part part) const {
  std::vector<float> floats(part == Part::All ? total_floats_ : changing_floats_);
  for (size_t id = 0; id < parameters_.size(); ++id) {
    const Parameter& parameter = parameters_[id];
    if (!is_in(parameter, part)) continue;
    std::span<const float> values = parameter.constant;
    if (values.empty()) values = tensors.floats(tensors.at(parameter.name));
    ensure(std::ssize(values) == element_count(parameter.shape), "weights have the model's shapes");
    parameter.layout().store(values.data(), &floats[offsets_[id]]);
  }
  return floats;
}

Tensors WeightLayout::unpack(std::span<const float> floats, Part part) const {
  Tensors tensors;
  for (size_t id = 0; id < parameters_.size(); ++id) {
    const Parameter& parameter = parameters_[id];
    if (!is_in(parameter, part) || !parameter.constant.empty()) continue;
    parameter.layout().load(&floats[offsets_[id]],
                            tensors.add_floats(parameter.name, parameter.shape).data());
  }
  return tensors;
}

bool WeightLayout::is_in(const Parameter& parameter, Part part) {
  return parameter.role != Role::OnHost && (parameter.role != Role::Frozen || part == Part::All);
}

}  // namespace covey
