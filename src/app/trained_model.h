// One whole model out of a run's folder, and `covey export`.
#pragma once

#include "app/options.h"
#include "record/checkpoint.h"
#include "tensor/safetensors.h"

namespace covey {

struct TrainedModel {
  TensorFile file;
  RunSetup setup;
};

// Throws bad input if the run has no such model.
TrainedModel read_trained_model(const ModelChoice& choice);

// Throws bad input if writing there would replace a file of the run's own.
void refuse_run_file(const Path& run, const Path& out);

void export_model(const ModelChoice& choice, const Path& out);

// Whether it is a run's global model, whose personal layers are as they started.
bool has_untrained_layers(const Path& weights);

}  // namespace covey
