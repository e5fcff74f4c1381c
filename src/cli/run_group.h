// Takes runs that train as one cohort from their jobs to their ends.
#pragma once

#include <memory>
#include <span>

#include "app/options.h"
#include "app/sweep.h"
#include "record/reports.h"
#include "record/run_folder.h"

namespace covey {

namespace cluster {
class Coordinator;
}

struct PlannedRun {
  Variant variant;
  RunFolder folder;

  // Once it has run.
  std::optional<Summary> summary = {};
  std::optional<Error> error = {};
};

// Throws if the runs cannot start. What ends one later is left in its `error`. `launched` is null unless this
// is rank 0 of several.
void run_group(std::span<PlannedRun* const> runs, const JobOptions& job_options, const RunOptions& options,
               cluster::Coordinator* launched);

}  // namespace covey
