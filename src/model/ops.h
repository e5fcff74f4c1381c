// The ops that a graph is built from. Each function checks its input, adds one op and returns its output.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "model/graph.h"

namespace covey {

// The op tests walk this table, and fail for an entry that has no cases.
constexpr std::array<std::string_view, 6> kOpKinds{"conv2d", "dropout",    "flatten",
                                                   "linear", "max_pool2d", "relu"};

struct ConvSettings {
  int outputs = 0;
  int kernel_height = 0;
  int kernel_width = 0;
  int pad_height = 0;
  int pad_width = 0;
};

// `name` is the PyTorch module's: it prefixes "weight" and "bias", and appears in errors.
ValueId conv2d(Graph& graph, ValueId input, const std::string& name, const ConvSettings& settings);
ValueId linear(Graph& graph, ValueId input, const std::string& name, int outputs);

ValueId dropout(Graph& graph, ValueId input, float rate);
ValueId flatten(Graph& graph, ValueId input);
ValueId max_pool2d(Graph& graph, ValueId input, int size);
ValueId relu(Graph& graph, ValueId input);

}  // namespace covey
