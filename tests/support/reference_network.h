// An independent reference: networks as plain float64 loops in PyTorch's layout, with no gradients of
// their own. It shares no arithmetic with the engine.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/philox.h"
#include "model/builtin/layers.h"
#include "model/graph.h"

namespace covey::testing {

struct Activation {
  Shape shape;
  std::vector<double> values;
};

using Weights = std::map<std::string, std::vector<double>>;

// What dropout needs to know to draw its mask.
struct Draws {
  bool training = false;
  RandomKey key;
  int step = 0;
  int row = 0;
  int site = 0;
};

// One layer, twice: as an op of the engine's graph, and as its definition.
struct Layer {
  std::function<ValueId(Graph&, ValueId)> add;
  std::function<Activation(const Activation&, const Weights&, const Draws&)> apply;
  bool is_dropout = false;
};

Layer conv_layer(const std::string& name, const ConvSettings& settings);

// Layers of one name share their weights. This and the pools also take several images to an example.
Layer sliding_conv_layer(const std::string& name, int outputs, const Sliding& down, const Sliding& across,
                         int groups = 1);

Layer linear_layer(const std::string& name, int outputs);
Layer pool_layer(int size);
Layer pool_layer(int tall, int wide);
Layer reshape_layer(const Shape& shape);
Layer relu_layer();
Layer flatten_layer();

// Only on an input that has not been flattened from an image.
Layer dropout_layer(float rate);

struct Network {
  Shape input;
  std::vector<Layer> layers;

  Graph graph() const;
  std::vector<double> logits(Activation example, const Weights& weights, Draws draws) const;
};

double cross_entropy(const std::vector<double>& logits, int label);

}  // namespace covey::testing
