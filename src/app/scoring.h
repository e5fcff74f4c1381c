// Whether what a job asks to be scored can be had of its data and its model.
#pragma once

#include "app/load_model.h"
#include "engine/evaluator.h"

namespace covey {

// How the outputs are read, where there are `classes` for each label; 0 if the labels are not so many apart.
OutputForm output_form(const Job& job, const Dataset& dataset, int classes, int64_t outputs);

// Throws bad input if a metric does not fit the model.
Scoring scoring_of(const Job& job, const Model& model);

// Throws bad input if a simulation is to choose a model, or fine-tune one, and has nothing to score it on.
void require_scored_data(const Job& job, const Dataset& dataset);

// What a dataset's labels and inputs are like, as text, and the same given to a dataset whose test examples
// have none.
std::string describe_labels(const Dataset& dataset);
Shape described_inputs(const std::string& description);
void assume_labels(const std::string& description, Dataset& dataset);

}  // namespace covey
