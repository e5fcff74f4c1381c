// The round loop, with its log, checkpoints and summary.
#pragma once

#include <functional>

#include "base/clock.h"
#include "record/recorder.h"
#include "record/reports.h"
#include "record/run_start.h"

namespace covey {

class RecordedRun {
 public:
  // The folder is claimed, the start has its server, and the trainer's model is that of `start.progress`. All
  // must outlive the run.
  RecordedRun(const Job& job, Trainer& trainer, const RunFolder& folder, CheckpointStore& store,
              RunStart start);

  // Runs the remaining rounds. However it ends, it leaves a summary and the latest checkpoint that is sound.
  void run(const std::function<void(const RoundRecord&)>& after_round);

  // As of now, once the run has begun. Rates and shares cover this process's rounds.
  Summary summary();

  std::optional<PrivacyTerms> privacy_terms() const;

 private:
  void run_rounds(const std::function<void(const RoundRecord&)>& after_round);
  void start_checkpoint();
  void write_summary(const char* status, const std::string& error = "");

  // Leaves what it can behind a run that is ending early, and throws the error to report.
  [[noreturn]] void end_early(const Error& cause);

  const Job& job_;
  Trainer& trainer_;
  const RunFolder& folder_;
  RunStart start_;
  Recorder recorder_;
  int checkpointed_round_ = -1;
  bool model_matches_log_ = true;
  std::vector<DeviceUsage> usage_at_start_;
  Stopwatch watch_;
  std::optional<double> final_seconds_;
};

}  // namespace covey
