// Takes a run whose clients are the user's own program from its job to its end.
#pragma once

#include "cli/run_group.h"

namespace covey {

// Throws if the run cannot start. What ends it later is left in its `error`.
void run_with_workers(PlannedRun& run, const std::string& device, const RunOptions& options);

}  // namespace covey
