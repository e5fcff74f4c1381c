#pragma once

#include <vector>

#include "base/random.h"
#include "model/graph.h"
#include "tensor/tensors.h"

namespace covey {

enum class Initializer {
  PyTorch,  // uniform within 1 / sqrt(fan in), unless the model asks for He's normal
  Glorot,   // weights uniform within sqrt(6 / (fan in + fan out)), biases zero
};

Tensors initial_weights(const Graph& graph, Initializer initializer, RandomKey key);

// The names, types and shapes that weights for this graph must have.
std::vector<TensorInfo> expected_weights(const Graph& graph);

// Those that no round changes in the global model, under all their names.
TensorNames frozen_tensors(const std::vector<Parameter>& parameters);

}  // namespace covey
