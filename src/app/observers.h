// How a use case tells its caller what it has done, since nothing in app/ prints a result.
#pragma once

#include <functional>

#include "record/reports.h"

namespace covey {

// A run that is about to train. It stays good until the run's last round has been observed.
struct RunView {
  const Job& job;
  std::string label;  // tells it from the others of a sweep
  int classes = 0;
  std::function<Summary()> summary;  // as of now
};

// The runs of a sweep keep pace, so the first that is left `speaks_for_all`.
using RoundObserver = std::function<void(const RoundRecord&, bool speaks_for_all)>;

// Called once for each run, before its first round.
using RunObserver = std::function<RoundObserver(const RunView&)>;

// Called as soon as a run has finished. Sites and programs may then take a while to leave.
using ResultObserver = std::function<void(const Summary&, const Path& folder)>;

}  // namespace covey
