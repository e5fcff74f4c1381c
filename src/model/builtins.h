// The models that a job can name. Nothing outside this file's table knows one by name.
#pragma once

#include <string>
#include <vector>

#include "model/graph.h"

namespace covey {

std::vector<std::string> builtin_names();

Graph build_builtin(const std::string& name, const Shape& input_shape, int classes);

}  // namespace covey
