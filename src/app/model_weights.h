// A model's tensors: where they start from, and which of them a round can change.
#pragma once

#include "app/load_model.h"
#include "federation/host_model.h"

namespace covey {

// Those that `init` names, else an imported model's own, else freshly drawn ones.
Tensors starting_weights(const Job& job, const Model& model);

// `found` as the graph's state. Throws bad input, naming `origin`, if it is another model's.
Tensors fit_weights(Tensors found, const Graph& graph, const std::string& origin);

TensorRoles roles_of(const Graph& graph);

}  // namespace covey
