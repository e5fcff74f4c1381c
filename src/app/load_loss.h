// A job's loss, as the end of its graph.
#pragma once

#include "data/dataset.h"
#include "federation/predictions.h"
#include "job/job.h"
#include "model/import/torch/import.h"

namespace covey {

// How the model's output is to be read.
Loss loss_of(const Job& job);

// For a job that has them. Throws bad input unless there is one for each class.
std::vector<float> class_weights(const Job& job, const Dataset& dataset, int classes);

// The dataset and the graph must outlive the result, which marks the arrays that are asked for.
Bindings bindings_of(const Job& job, Graph& graph, Dataset& dataset);

// Finishes the graph with a loss that the job names.
void add_named_loss(const Job& job, const Dataset& dataset, Graph& graph, ValueId output);

// The same with the user's own, which takes the model's results. `input` is the model's.
OutputForm add_own_loss(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph,
                        ValueId input, const std::vector<torch::Traced>& results);

// The same with an algorithm's, which takes `inputs`. The job's own is still the one that is reported.
void add_hook_loss(const torch::Exported& loss, const Job& job, Dataset& dataset, Graph& graph, ValueId input,
                   ValueId output, const std::vector<torch::Traced>& inputs);

}  // namespace covey
