// A job's model as a graph that fits its data.
#pragma once

#include "data/dataset.h"
#include "job/job.h"
#include "model/graph.h"
#include "tensor/tensors.h"

namespace covey {

struct Model {
  Graph graph;
  Shape input = {};          // of one example, after any crop
  int outputs = 0;           // that the data calls for
  Tensors exported = {};     // an imported model's own weights
  uint64_t fingerprint = 0;  // of an imported model
  uint64_t structure = 0;    // the same, without the values of its state
  std::string adapter = {};  // for a peft model: see record/adapter.h
  std::string archive = {};  // its graph and tensors, kept only to be sent to sites
};

// For a model that takes indices, this undoes the scaling of uint8 data.
Model load_model(const Job& job, Dataset& dataset);

// Those that `init` names, else an imported model's own, else freshly drawn ones.
Tensors starting_weights(const Job& job, const Model& model);

// `found` as the graph's state. Throws bad input, naming `origin`, if it is another model's.
Tensors fit_weights(Tensors found, const Graph& graph, const std::string& origin);

}  // namespace covey
