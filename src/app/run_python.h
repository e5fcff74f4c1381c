// Gets a model or weights from a function in the user's own Python.
#pragma once

#include <optional>

#include "base/error.h"
#include "data/dataset.h"
#include "job/model_spec.h"
#include "tensor/tensors.h"

namespace covey {

// What the function may ask for, and what its random draws follow.
struct PythonContext {
  Shape shape;
  int classes = 0;
  uint64_t seed = 0;

  // For exporting a model or a loss.
  const Dataset* dataset = nullptr;
  Source loss = {};
  bool takes_integers = false;  // this and the next describe a model that Python does not make
  std::vector<std::pair<Shape, int>> results = {};  // each for a batch of one, with its batch axis
};

constexpr const char* kModelArchive = "model.pt2";
constexpr const char* kAdapterFile = "adapter.json";
constexpr const char* kLossArchive = "loss.pt2";

// "net.py:build", for messages.
std::string describe(const Source& source);

// Writes torch.export archives of the model, if there is a source, and of any loss into the folder. Returns
// the refusal if a graph does not compute what its Python does; the model's archive may then be there.
std::optional<Error> export_from_python(const Source& source, const PythonContext& context,
                                        const Path& folder);
Tensors weights_from_python(const Source& source, const PythonContext& context);

}  // namespace covey
