// One self-contained page about a run, or comparing several. It has no script, and loads nothing.
#pragma once

#include <optional>

#include "base/clock.h"
#include "base/files.h"

namespace covey {

struct ReportOptions {
  std::optional<Path> out = {};
  std::string metric = {};  // by which runs are compared; by default, the one that their jobs name
  std::optional<double> target = {};
  bool reloads = false;  // in a browser, since the run will write it again
};

// Each folder holds a run or a sweep. The page goes to `out`; by default, to report.html in the one folder
// or, for several, in the current one. Returns its path. Throws bad input rather than replace any other kind
// of file. A comparison also leaves its tables and figures in a folder beside the page, as NAME-files.
Path write_report(const std::vector<Path>& folders, const ReportOptions& options);

// At the end of a run or a sweep, whose results matter more: a failure is only a warning.
void leave_report(const Path& folder, bool reloads = false);

// Keeps the report of a run or a sweep in training up to date, in at most a hundredth of the time.
class LiveReport {
 public:
  explicit LiveReport(Path folder) : folder_(std::move(folder)) {}

  void write_if_due();

 private:
  Path folder_;
  Stopwatch since_written_;
  double last_seconds_ = 0;  // that writing took
};

}  // namespace covey
