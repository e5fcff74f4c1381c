// One run, with its log, checkpoints and summary, in the stages that the round loop takes it through.
#pragma once

#include <optional>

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

  void begin();

  // Checkpoints if that is due, and finishes the run if it has no round left.
  void between_rounds();

  // A round: its clients are trained between the first two of these.
  Assignment open_round();
  void step();
  const RoundRecord& close_round(double seconds);

  // For when any of the above throws. Leaves a summary, and the latest checkpoint that is sound.
  void end_early(const Error& cause);

  const RunFolder& folder() const { return folder_; }
  bool is_over() const { return is_over_; }
  const std::optional<Error>& error() const { return error_; }

  // As of now, once the run has begun. Rates and shares cover this process's rounds.
  Summary summary();

  std::optional<PrivacyTerms> privacy_terms() const;

 private:
  void finish();
  void start_checkpoint();
  void write_summary(const char* status, const std::string& error = "");

  const Job& job_;
  Trainer& trainer_;
  const RunFolder& folder_;
  RunStart start_;
  Recorder recorder_;
  std::optional<Round> round_;
  RoundRecord record_;
  bool is_over_ = false;
  std::optional<Error> error_;
  int checkpointed_round_ = -1;
  bool model_matches_log_ = true;
  std::vector<DeviceUsage> usage_at_start_;
  Stopwatch watch_;
  std::optional<double> final_seconds_;
};

}  // namespace covey
