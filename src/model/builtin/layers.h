// Ops that make their own weights, for models written in C++. `name` is the PyTorch module's: it prefixes
// "weight" and "bias", and appears in errors.
#pragma once

#include <string>

#include "model/ops.h"

namespace covey {

struct ConvSettings {
  int outputs = 0;
  int kernel_height = 0;
  int kernel_width = 0;
  int pad_height = 0;
  int pad_width = 0;
  int stride = 1;
  int groups = 1;
  bool before_norm = false;  // then, as in torchvision's ResNet, it has no bias and starts He-normal
};

ValueId conv2d(Graph& graph, ValueId input, const std::string& name, const ConvSettings& settings);
ValueId linear(Graph& graph, ValueId input, const std::string& name, int outputs);
ValueId group_norm(Graph& graph, ValueId input, const std::string& name, int groups);
ValueId max_pool2d(Graph& graph, ValueId input, int size);
ValueId flatten(Graph& graph, ValueId input);

}  // namespace covey
