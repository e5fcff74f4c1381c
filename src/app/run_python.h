// Gets a model or weights from a function in the user's own Python, or has that train.
#pragma once

#include <nlohmann/json.hpp>

#include "data/dataset.h"
#include "job/job.h"
#include "job/job_key.h"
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
  int batch = 1;                // the largest
  bool takes_integers = false;  // this and the next describe a model that Python does not make
  std::vector<std::pair<Shape, int>> results = {};          // each for a batch of one, with its batch axis
  std::vector<std::pair<std::string, Shape>> weights = {};  // its trained ones
  nlohmann::json algorithm = {};                            // the job's own, if its clients have hooks
};

// `input` is the shape of an example after any crop.
PythonContext python_context(const Job& job, const Dataset& dataset, const Shape& input);

constexpr const char* kModelArchive = "model.pt2";
constexpr const char* kAdapterFile = "adapter.json";
constexpr const char* kLossArchive = "loss.pt2";

// Writes Covey's own Python code into the folder. Returns what Python can run.
Path write_script(const Path& parent);

// "net.py:build", for messages.
std::string describe(const Source& source);

// Writes torch.export archives of the model, if there is a source, and of any loss into the folder. Throws
// Unsupported if no graph computes what its Python does; the model's archive may then be there.
void export_from_python(const Source& source, const PythonContext& context, const Path& folder);

Tensors weights_from_python(const Source& source, const PythonContext& context);

// The command of a worker for `engine: torch`, whose files it writes into the folder.
Words torch_worker_command(const Job& job, const PythonContext& context, const Path& folder);

// The same for the worker that runs the hooks of a job's algorithm, and what it must know to make that.
Words hook_worker_command(const Path& folder);
nlohmann::json describe_algorithm(const Job& job);

}  // namespace covey
