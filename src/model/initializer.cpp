#include "model/initializer.h"

#include <cmath>

#include "base/machine.h"

namespace covey {

Tensors initial_weights(const Graph& graph, Initializer initializer, RandomKey key) {
  // A run holds several copies on the host: these, the checkpoint's and the files'.
  require_memory(4.0 * sizeof(float) * static_cast<double>(graph.parameter_count()), "the model",
                 "use smaller inputs, fewer classes or another model");
  Tensors weights;
  for (const Parameter& parameter : graph.parameters()) {
    const std::span<float> values = weights.add_floats(parameter.name, parameter.shape);
    if (initializer == Initializer::Glorot && parameter.is_bias) continue;
    const double bound = initializer == Initializer::Glorot
                             ? std::sqrt(6 / static_cast<double>(parameter.fan_in + parameter.fan_out))
                             : 1 / std::sqrt(static_cast<double>(parameter.fan_in));
    RandomStream random(derive(key, parameter.name));
    for (float& value : values) value = static_cast<float>((2 * random.uniform() - 1) * bound);
  }
  return weights;
}

std::vector<TensorInfo> expected_weights(const Graph& graph) {
  std::vector<TensorInfo> tensors;
  for (const Parameter& parameter : graph.parameters()) {
    tensors.push_back({parameter.name, kFloat32, parameter.shape});
  }
  return tensors;
}

}  // namespace covey
