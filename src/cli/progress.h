// Shows how a run is going: a live line on a terminal, and occasional plain lines elsewhere.
#pragma once

#include "app/observers.h"
#include "base/clock.h"
#include "cli/metric_warnings.h"

namespace covey {

class Progress {
 public:
  explicit Progress(const RunView& run);

  void operator()(const RoundRecord& record, bool shows_line);

 private:
  void warn(const RoundRecord& record);
  std::string line(const RoundRecord& record);

  const Job& job_;
  std::string prefix_;
  std::function<Summary()> summary_;
  std::optional<double> usual_loss_;  // of guessing, or else of the first round seen
  MetricWarnings metric_warnings_;
  bool live_;
  Stopwatch watch_;
  double next_line_at_ = 0;
  int dropped_named_ = 0;
  bool warned_of_unnamed_ = false;
  bool warned_of_loss_ = false;
};

// A `RunObserver`.
inline RoundObserver show_progress(const RunView& run) {
  return Progress(run);
}

}  // namespace covey
