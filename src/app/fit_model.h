// Whether a job's data and its model fit each other, whichever engine trains. All throw bad input if not.
#pragma once

#include <set>

#include "data/dataset.h"
#include "job/job.h"
#include "model/graph.h"

namespace covey {

// The crops, flips and standardising that come before the model.
void add_transforms(Graph& graph, const DataSpec& data, const Dataset& dataset);

bool is_scaled(const Job& job, const Dataset& dataset);

// Undoes the division of uint8 data by 255. `reason` follows the model's name in a refusal.
void give_raw_values(const Job& job, Dataset& dataset, const char* reason = "takes integers");

// Cross-entropy takes spare outputs, as PyTorch's does.
void require_outputs(const Job& job, const Dataset& dataset, int outputs);

void require_frozen_names(const Job& job, const Graph& graph);

// Marks the tensors that the job's `personal` names. `norms` are those of its norm layers.
void mark_personal(const Job& job, Graph& graph, const std::set<std::string>& norms);
std::set<std::string> tensors_of_norms(const Graph& graph);

// Throws bad input if an example's gradient would depend on the others of its batch.
void require_separate_examples(const Job& job, const Graph& graph);

// Gives the array a place in each example's row of targets. Null if the data has none of that name.
const NamedArray* use_array(const Job& job, Dataset& dataset, const std::string& name, bool as_integers);

}  // namespace covey
