#include "record/round_loop.h"

#include <algorithm>

#include "record/report/report.h"

namespace covey {
namespace {

void for_each_live(std::span<RecordedRun* const> runs,
                   const std::function<void(RecordedRun&, size_t)>& stage) {
  for (size_t index = 0; index < runs.size(); ++index) {
    if (runs[index]->is_over()) continue;
    try {
      stage(*runs[index], index);
    } catch (const std::exception& error) {
      runs[index]->end_early(as_error(error));
    }
  }
}

}  // namespace

void run_rounds(std::span<RecordedRun* const> runs,
                const std::function<void(size_t, const RoundRecord&)>& after_round) {
  for_each_live(runs, [](RecordedRun& run, size_t /*index*/) { run.begin(); });
  std::vector<Assignment> assignments;
  Stopwatch watch;
  for (bool has_begun = false;;) {
    for_each_live(runs, [](RecordedRun& run, size_t /*index*/) { run.between_rounds(); });
    // A round that was started ahead has been training since the last one ended.
    if (!has_begun) watch.restart();
    assignments.clear();
    for_each_live(runs, [&](RecordedRun& run, size_t /*index*/) { assignments.push_back(run.open_round()); });
    if (assignments.empty()) break;
    try {
      assignments.front().trainer->train_together(assignments);
    } catch (const std::exception& error) {
      for_each_live(runs, [&](RecordedRun& run, size_t /*index*/) { run.end_early(as_error(error)); });
    }
    has_begun = assignments.front().trainer->is_ahead();
    for_each_live(runs, [](RecordedRun& run, size_t /*index*/) { run.step(); });
    const double seconds = watch.seconds();
    watch.restart();
    for_each_live(runs,
                  [&](RecordedRun& run, size_t index) { after_round(index, run.close_round(seconds)); });
  }
  // Only now, since after a signal there may be little time for the checkpoints.
  for (const RecordedRun* run : runs) leave_report(run->folder().path());
}

}  // namespace covey
