#pragma once

#include "model/builtin/builtins.h"

namespace covey::testing {

inline Graph build_builtin(const std::string& name, const Shape& input, int classes) {
  Graph graph(input);
  graph.finish(add_builtin(graph, name, classes), Loss::CrossEntropy);
  return graph;
}

inline Graph writers_model() {
  return build_builtin("fedavg-cnn", {1, 28, 28}, 10);
}

}  // namespace covey::testing
