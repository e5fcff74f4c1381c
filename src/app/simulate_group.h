// Takes runs that train as one cohort on this machine from their jobs to their ends. All throw if the runs
// cannot start. What ends one later is left in its result.
#pragma once

#include "app/run.h"
#include "cluster/coordinator.h"

namespace covey {

// `launched` is null unless this is rank 0 of several.
void simulate_natively(std::span<Run* const> runs, const JobOptions& options, std::optional<int> parallel,
                       cluster::Coordinator* launched, const RunObserver& observer);

// `follows_native` if that engine was tried first.
void simulate_in_torch(Run& run, const std::string& device, std::optional<int> parallel, bool follows_native,
                       const RunObserver& observer);

void simulate_programs(Run& run, const std::string& device, std::optional<int> parallel,
                       const RunObserver& observer);

}  // namespace covey
