// `covey eval`: saved weights, scored on a job's test data.
#pragma once

#include "app/options.h"
#include "federation/metrics.h"

namespace covey {

// Throws bad input if the weights are another model's, or the job has no test data.
Score evaluate_weights(const JobOptions& options, const Path& weights_file);

}  // namespace covey
