// The models that a job can name. Nothing outside this file's table knows one by name.
#pragma once

#include <string>
#include <vector>

#include "model/graph.h"

namespace covey {

std::vector<std::string> builtin_names();

// Adds the model after the graph's last value, and returns its output.
ValueId add_builtin(Graph& graph, const std::string& name, int outputs);

}  // namespace covey
