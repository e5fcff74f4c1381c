// Turns an exported PyTorch program into a graph.
#pragma once

#include <set>
#include <string>

#include "model/graph.h"
#include "model/import/torch/exported.h"

namespace covey::torch {

struct Imported {
  ValueId output = 0;  // one row for each example, in order
  bool takes_integers = false;
  bool casts_inputs = false;   // to integers, as for a column of categories
  bool takes_signals = false;  // of several channels, from data that has them as the rows of a grey image
  std::set<std::string> warnings;
};

// Adds the program after the graph's last value. Throws bad input, naming the module, for what cannot be run.
// Under binary cross-entropy a last sigmoid is left to the loss, which is more exact on logits.
Imported add_exported(Graph& graph, const Exported& exported, Loss loss);

// The exported values of the tensors that `expected_weights` lists.
Tensors exported_weights(const Exported& exported);

}  // namespace covey::torch
