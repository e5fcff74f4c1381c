// The models that a job can name. Nothing outside this file's table knows one by name.
#pragma once

#include <string>
#include <vector>

#include "model/graph.h"

namespace covey {

std::vector<std::string> builtin_names();

bool takes_tokens(const std::string& name);

// Adds the model after the graph's last value, and returns its output. `positions` is the shape of an
// example's labels, if it has one for each. Unless `tokens` says, a model of text has as many as outputs.
ValueId add_builtin(Graph& graph, const std::string& name, int outputs, const Shape& positions = {},
                    int tokens = 0);

}  // namespace covey
