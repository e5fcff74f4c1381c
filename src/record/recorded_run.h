// Commits a run's rounds to its folder: the log, the checkpoints and the summary.
#pragma once

#include <optional>

#include "base/clock.h"
#include "federation/round_loop.h"
#include "record/recorder.h"
#include "record/reports.h"
#include "record/run_start.h"

namespace covey {

class RecordedRun final : public RoundCommitter {
 public:
  // The folder is claimed, the start has its server, and the trainer's model is that of `start.progress`. All
  // must outlive the run.
  RecordedRun(const Job& job, Trainer& trainer, const RunFolder& folder, CheckpointStore& store,
              RunStart start, std::function<void(const RoundRecord&)> after_round);

  // For `run_rounds`.
  RunParts parts() { return {job_, trainer_, *start_.server, *this}; }

  // After the last round, this finishes the run.
  std::optional<int> next_round() override;
  void log_round(const RoundRecord& record) override { recorder_.log_round(record); }
  void commit(const RoundRecord& record) override;

  // Leaves a summary, and the latest checkpoint that is sound. The cause is kept as `error`.
  void fail(const std::exception_ptr& cause, bool is_model_logged) override;

  bool is_over() const { return is_over_; }
  const std::optional<Error>& error() const { return error_; }

  // As of now, once the run has begun. Rates and shares cover this process's rounds.
  Summary summary();

 private:
  void begin();
  void score_again();
  void keep_if_best();
  bool has_run_out_of_patience() const;
  void checkpoint_if_due();
  void end_early(const Error& cause);
  std::optional<PrivacyTerms> privacy_terms() const;
  void finish();
  void start_checkpoint();
  void write_summary(const char* status, const std::string& error = "");

  const Job& job_;
  Trainer& trainer_;
  const RunFolder& folder_;
  RunStart start_;
  Recorder recorder_;
  std::function<void(const RoundRecord&)> after_round_;
  bool has_begun_ = false;
  bool is_over_ = false;
  std::optional<Error> error_;
  int checkpointed_round_ = -1;
  bool may_save_model_ = true;
  std::vector<DeviceUsage> usage_at_start_;
  Stopwatch watch_;
  std::optional<double> final_seconds_;
};

}  // namespace covey
