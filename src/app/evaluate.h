// `covey eval`: saved weights, scored on a job's test data.
#pragma once

#include "app/options.h"
#include "app/read_splits.h"
#include "federation/score.h"
#include "job/job.h"
#include "tensor/tensors.h"

namespace covey {

// Throws bad input if the weights are another model's, or the job has no test data.
Score evaluate_weights(const JobOptions& options, const Path& weights_file);

using OutputTaker = std::function<void(const OutputForm&, int example, std::span<const float> outputs)>;

// The same, of data that has been read. `take` may be empty, and `origin` names the weights in errors.
Score score_saved(Job job, LoadedData data, const Tensors& weights, const std::string& origin,
                  const std::string& device, const OutputTaker& take);

}  // namespace covey
