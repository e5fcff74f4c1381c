// Gets a model or weights from a function in the user's own Python.
#pragma once

#include "job/model_spec.h"
#include "tensor/tensors.h"

namespace covey {

// What the function may ask for, and what its random draws follow.
struct PythonContext {
  Shape shape;
  int classes = 0;
  uint64_t seed = 0;
};

// "net.py:build", for messages.
std::string describe(const Source& source);

// Writes a torch.export archive into the folder, and returns its path. Throws bad input if the graph does not
// compute what the module does.
Path export_from_python(const Source& source, const PythonContext& context, const Path& folder);
Tensors weights_from_python(const Source& source, const PythonContext& context);

}  // namespace covey
