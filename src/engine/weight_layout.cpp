#include "engine/weight_layout.h"

#include "base/error.h"
#include "base/portable.h"
#include "model/ref.h"

namespace covey {

WeightLayout::WeightLayout(std::vector<Parameter> parameters, const std::vector<bool>& factored)
    : parameters_(std::move(parameters)), offsets_(parameters_.size()) {
  const auto place_all = [&](Parameter::Role role, bool are_factored) {
    for (size_t id = 0; id < parameters_.size(); ++id) {
      if (parameters_[id].role != role || factored[id] != are_factored) continue;
      offsets_[id] = total_floats_;
      total_floats_ += round_up(element_count(parameters_[id].shape), kAlignedFloats);
    }
    return total_floats_;
  };
  statistic_floats_ = place_all(Parameter::Role::Statistic, false);
  stored_floats_ = place_all(Parameter::Role::Trained, false);
  changing_floats_ = place_all(Parameter::Role::Trained, true);
  place_all(Parameter::Role::Frozen, false);
}

int64_t WeightLayout::offset(ParameterId id) const {
  return id == kAllParameters ? 0 : offsets_[id];
}

std::vector<float> WeightLayout::pack(const Tensors& tensors) const {
  std::vector<float> floats(total_floats_);
  for (size_t id = 0; id < parameters_.size(); ++id) {
    const Parameter& parameter = parameters_[id];
    const TensorInfo& tensor = tensors.at(parameter.name);
    ensure(tensor.shape == parameter.shape, "weights have the model's shapes");
    permute(tensors.floats(tensor).data(), &floats[offsets_[id]], parameter.axes, parameter.order,
            sizeof(float));
  }
  return floats;
}

Tensors WeightLayout::unpack(std::span<const float> floats) const {
  Tensors tensors;
  for (size_t id = 0; id < parameters_.size(); ++id) {
    const Parameter& parameter = parameters_[id];
    Shape kept_axes;
    std::vector<int> inverse(parameter.order.size());
    for (const int axis : parameter.order) {
      inverse[axis] = static_cast<int>(kept_axes.size());
      kept_axes.push_back(parameter.axes[axis]);
    }
    permute(&floats[offsets_[id]], tensors.add_floats(parameter.name, parameter.shape).data(), kept_axes,
            inverse, sizeof(float));
  }
  return tensors;
}

}  // namespace covey
