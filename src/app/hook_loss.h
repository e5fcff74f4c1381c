// Compiles the `loss` hook of a user's algorithm into the model's graph.
#pragma once

#include <functional>

#include "app/load_model.h"
#include "model/import/torch/import.h"

namespace covey {

// Among the results of a model whose export is in the folder: the one that the job's own loss takes.
int place_of_logits(const Path& folder);

// Finishes the graph with the hook that was exported into the folder, and gives the model its rule.
// `add_layers` adds the model once more. Throws Unsupported if the engine cannot give the hook all that it
// reads.
void compile_hook_loss(const Job& job, const Path& folder, Dataset& dataset, Model& model, ValueId data_input,
                       const torch::Imported& imported, const std::function<torch::Imported()>& add_layers);

}  // namespace covey
