#include "model/initializer.h"

#include <algorithm>
#include <cmath>

#include "base/machine.h"

namespace covey {
namespace {

void draw(const Parameter& parameter, Initializer initializer, RandomStream random, std::span<float> values) {
  using Start = Parameter::Start;
  const bool glorot = initializer == Initializer::Glorot;
  const auto fan_in = static_cast<double>(parameter.fan_in);
  const auto fan_out = static_cast<double>(parameter.fan_out);
  if (parameter.start == Start::Zeros || (glorot && parameter.start == Start::Bias)) return;
  if (parameter.start == Start::Ones) {
    std::ranges::fill(values, 1.0F);
  } else if ((parameter.start == Start::HeNormal || parameter.start == Start::Normal) && !glorot) {
    const double deviation = parameter.start == Start::Normal ? 1 : std::sqrt(2 / fan_out);
    for (float& value : values) value = static_cast<float>(random.normal() * deviation);
  } else {
    const double bound = glorot ? std::sqrt(6 / (fan_in + fan_out)) : 1 / std::sqrt(fan_in);
    for (float& value : values) value = static_cast<float>((2 * random.uniform() - 1) * bound);
  }
}

}  // namespace

Tensors initial_weights(const Graph& graph, Initializer initializer, RandomKey key) {
  // A run holds several copies on the host: these, the checkpoint's and the files'.
  require_memory(4.0 * sizeof(float) * static_cast<double>(graph.parameter_count()), "the model",
                 "use smaller inputs, fewer classes or another model");
  Tensors weights;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.constant.empty()) continue;
    draw(parameter, initializer, RandomStream(derive(key, parameter.name)),
         weights.add_floats(parameter.name, parameter.shape));
  }
  return weights;
}

std::vector<TensorInfo> expected_weights(const Graph& graph) {
  std::vector<TensorInfo> tensors;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.constant.empty()) continue;
    tensors.push_back({parameter.name, parameter.type, parameter.shape});
    for (const std::string& alias : parameter.aliases) {
      tensors.push_back({alias, parameter.type, parameter.shape});
    }
  }
  return tensors;
}

TensorNames frozen_tensors(const std::vector<Parameter>& parameters) {
  using Role = Parameter::Role;
  TensorNames names;
  for (const Parameter& parameter : parameters) {
    const bool changes =
        parameter.role == Role::Trained || parameter.role == Role::Statistic || parameter.ticks != 0;
    if ((changes && !parameter.is_personal) || !parameter.constant.empty()) continue;
    names.insert(parameter.name);
    names.insert(parameter.aliases.begin(), parameter.aliases.end());
  }
  return names;
}

}  // namespace covey
