// Turns an exported PyTorch program into a graph.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "model/graph.h"
#include "model/import/torch/exported.h"
#include "model/import/torch/traced.h"

namespace covey::torch {

// What the data has beside its first input, which is the graph's last value.
struct Bindings {
  // Adds the array of this name to the graph, if there is one. The facts are those of the input that takes
  // it.
  std::function<std::optional<ValueId>(const std::string& name, const TensorFacts& facts)> array = {};
  std::optional<Shape> positions = {};  // of an example's labels, if cross-entropy is taken at each
  Shape targets = {};                   // of an example, under the other losses
};

struct Imported {
  // One row for each example, in order. With positions, it has their axes and then the classes'.
  ValueId output = 0;
  std::vector<Traced> results = {};  // all that the model returns
  bool takes_integers = false;
  bool casts_inputs = false;   // to integers, as for a column of categories
  bool takes_signals = false;  // of several channels, from data that has them as the rows of a grey image
  std::set<std::string> warnings = {};
};

// Adds the program after the graph's last value. Throws bad input, naming the module, for what cannot be run.
// Under binary cross-entropy a last sigmoid is left to the loss, which is more exact on logits. Under
// `Loss::InGraph`, which is the user's own, the results are left as they are.
Imported add_exported(Graph& graph, const Exported& exported, Loss loss, const Bindings& bindings = {});

// Adds a user's loss, and returns its one number. Its first inputs are the model's results. The rest are
// named, and one that `bindings` lacks takes `first_input`.
ValueId add_exported_loss(Graph& graph, const Exported& exported, const std::vector<Traced>& results,
                          ValueId first_input, const Bindings& bindings);

// The result with the axes of `positions` and then one more, if it has such an axis.
std::optional<ValueId> with_classes_last(Graph& graph, const Traced& result, const Shape& positions);

// The exported values of the tensors that `expected_weights` lists.
Tensors exported_weights(const Exported& exported);

}  // namespace covey::torch
