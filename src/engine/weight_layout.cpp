#include "engine/weight_layout.h"

#include <algorithm>

#include "base/error.h"

namespace covey {

using Role = Parameter::Role;

WeightLayout::WeightLayout(std::vector<Parameter> parameters, const std::vector<bool>& factored)
    : parameters_(std::move(parameters)), offsets_(parameters_.size()) {
  const auto place_all = [&](Role role, bool are_personal, bool are_factored) {
    for (size_t id = 0; id < parameters_.size(); ++id) {
      const Parameter& parameter = parameters_[id];
      if (parameter.role != role || parameter.is_personal != are_personal || factored[id] != are_factored)
        continue;
      offsets_[id] = total_floats_;
      total_floats_ += padded_floats(parameter);
    }
    return total_floats_;
  };
  personal_start_ = place_all(Role::Statistic, false, false);
  statistic_floats_ = place_all(Role::Statistic, true, false);
  personal_end_ = place_all(Role::Trained, true, false);
  stored_floats_ = place_all(Role::Trained, false, false);
  changing_floats_ = place_all(Role::Trained, false, true);
  place_all(Role::Frozen, false, false);
}

WeightLayout WeightLayout::unfactored() const {
  WeightLayout whole = *this;
  whole.stored_floats_ = changing_floats_;
  return whole;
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
  return parameter.role != Role::OnHost &&
         (part == Part::All || (parameter.role != Role::Frozen && !parameter.is_personal));
}

}  // namespace covey
