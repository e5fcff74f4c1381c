// Turns a Keras model into a graph, whose tensors keep Keras's names and shapes.
#pragma once

#include <set>

#include "model/import/bindings.h"
#include "model/import/keras/saved.h"

namespace covey::keras {

// A layer that takes the data's first input before any weights do, and says something of its scale.
enum class FirstUse { Other, Embedding, Rescaling, Normalization };

struct Imported {
  ValueId output = 0;  // as the loss takes it: a row, or with positions, their axes and then the classes'
  std::vector<ValueId> results = {};
  std::optional<ValueId> first_input = {};  // the data's, as the model takes it
  ArrayPaths arrays = {};
  FirstUse first_use = FirstUse::Other;
  bool embeds = false;  // some part of its one input
  bool returns_probabilities = false;
  std::set<std::string> warnings = {};
};

// Adds the model after the graph's last value. Throws bad input that names any layer or setting that it does
// not honour. As in Keras, a last softmax or sigmoid is left to a cross-entropy.
Imported add_saved(Graph& graph, const Saved& saved, Loss loss, const Bindings& bindings);

}  // namespace covey::keras
