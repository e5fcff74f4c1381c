// A job's model as a graph that fits its data.
#pragma once

#include "data/dataset.h"
#include "federation/predictions.h"
#include "job/job.h"
#include "model/graph.h"
#include "tensor/tensors.h"

namespace covey {

struct Model {
  Graph graph;
  Shape input = {};          // of one example, after any crop
  int outputs = 0;           // that an `init` function is told of
  Tensors exported = {};     // an imported model's own weights
  uint64_t fingerprint = 0;  // of an imported model
  uint64_t structure = 0;    // the same, without the values of its state
  Metadata metadata = {};    // for the files that are written beside its weights: see record/derived_files.h
  OutputForm form = {};
  std::string labels = {};   // see `describe_labels`
  std::string rule = {};     // that was traced from the job's own algorithm
  std::string archive = {};  // its graph, kept only to be sent to sites
};

// With only what comes before the model's first layer.
Model empty_model(const Job& job, const Dataset& dataset);

// Adds the job's built-in, and returns its output.
ValueId add_named_model(const Job& job, const Dataset& dataset, Graph& graph);

// For a model that takes indices, this undoes the scaling of uint8 data. Throws Unsupported if the engine
// cannot compute the model or its loss exactly.
Model load_model(const Job& job, Dataset& dataset);

}  // namespace covey
