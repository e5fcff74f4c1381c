// Walks a Sequential or functional model, layer by layer.
#pragma once

#include "model/import/keras/layer.h"

namespace covey::keras {

// The settings of its InputLayers, in the order that it takes them. A Sequential model may have none.
std::vector<Json> input_layers(const Json& model);

// Throws bad input, naming the layer, for what it does not honour.
Results walk_model(Translation& translation, const Json& model, const Results& inputs);

}  // namespace covey::keras
