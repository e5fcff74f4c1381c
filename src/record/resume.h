// Whether a job may go on from a checkpoint.
#pragma once

#include <string>
#include <vector>

#include "job/job.h"
#include "record/checkpoint.h"

namespace covey {

// The data and any `init` file are known by their content, so files may move.
RunSetup describe_setup(const Job& job, uint64_t data_fingerprint, const Tensors& starting_weights);

// Throws bad input if the job is not the checkpoint's, or ends before it. Returns the settings that changed.
std::vector<std::string> check_resumable(const Job& job, const RunSetup& setup, const Checkpoint& checkpoint,
                                         const Path& folder);

}  // namespace covey
