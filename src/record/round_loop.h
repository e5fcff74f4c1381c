// Repeats the rounds of one run, or of several whose clients train as one cohort.
#pragma once

#include <functional>
#include <span>

#include "record/recorded_run.h"

namespace covey {

// Takes each run to its end. One that fails keeps its error, and the others go on. `after_round` is given a
// run's index and its round, in the order of the runs.
void run_rounds(std::span<RecordedRun* const> runs,
                const std::function<void(size_t, const RoundRecord&)>& after_round);

}  // namespace covey
