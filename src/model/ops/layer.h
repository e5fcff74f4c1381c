// What convolutions and dense layers share.
#pragma once

#include <string>

#include "model/graph.h"

namespace covey {

struct LayerWeights {
  ParameterId weight = 0;
  ParameterId bias = 0;
};

// `axes` is [outputs, channels, height, width]. Kernels keep it as [height][width][channels][outputs].
inline LayerWeights add_layer_weights(Graph& graph, const std::string& name, const Shape& shape,
                                      const Shape& axes) {
  const int64_t outputs = shape[0];
  const int64_t fan_in = element_count(shape) / outputs;
  const int64_t fan_out = element_count(shape) / shape[1];
  return {graph.add_parameter({name + ".weight", shape, axes, {2, 3, 1, 0}, fan_in, fan_out, false}),
          graph.add_parameter({name + ".bias", {outputs}, {outputs}, {0}, fan_in, fan_out, true})};
}

}  // namespace covey
