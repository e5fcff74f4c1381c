// Turns an exported PyTorch program into a graph.
#pragma once

#include <set>
#include <string>

#include "model/import/bindings.h"
#include "model/import/torch/exported.h"
#include "model/import/torch/traced.h"

namespace covey::torch {

struct Imported {
  // One row for each example, in order. With positions, it has their axes and then the classes'.
  ValueId output = 0;
  std::vector<Traced> results = {};         // all that the model returns
  std::optional<ValueId> first_input = {};  // the data's, in the shape that the model takes an example
  bool takes_integers = false;
  bool casts_inputs = false;   // to integers, as for a column of categories
  bool takes_signals = false;  // of several channels, from data that has them as the rows of a grey image
  std::set<std::string> warnings = {};
};

// Adds the program after the graph's last value. Throws Unsupported, naming the module, for what cannot be
// run. Under binary cross-entropy a last sigmoid is left to the loss, which is more exact on logits. Under
// `Loss::InGraph`, which is the user's own, the results are left as they are.
Imported add_exported(Graph& graph, const Exported& exported, Loss loss, const Bindings& bindings = {});

// Adds a user's loss, and returns its one number. Its first inputs are the model's results. The rest are
// named, and one that `bindings` lacks takes `first_input`. One that compares examples takes them all at
// once, in a batch that is padded to the exported size, and is given their number last.
ValueId add_exported_loss(Graph& graph, const Exported& exported, const std::vector<Traced>& results,
                          ValueId first_input, const Bindings& bindings);

// The result with the axes of `positions` and then one more, if it has such an axis.
std::optional<ValueId> with_classes_last(Graph& graph, const Traced& result, const Shape& positions);

// The exported values of the tensors that `expected_weights` lists.
Tensors exported_weights(const Exported& exported);

}  // namespace covey::torch
