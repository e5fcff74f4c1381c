// Writes a run's log, checkpoints and model as the rounds go by.
#pragma once

#include <future>

#include "base/clock.h"
#include "federation/round.h"
#include "record/checkpoint_store.h"
#include "record/event_file.h"

namespace covey {

class Recorder {
 public:
  // Cuts the log back to the round that `progress` has reached. The store must outlive the recorder.
  Recorder(const RunFolder& folder, CheckpointStore& store, RunSetup setup, RunProgress progress);

  const RunProgress& progress() const { return progress_; }

  void log_round(const RoundRecord& record);

  // Keeps scores of the last logged round's model, for the summary.
  void note_scores(const Evaluation& scores) { progress_.note_scores(scores); }
  bool watch(const std::string& metric) { return progress_.watch(metric); }
  void forget_best() { progress_.best.reset(); }

  // Whether it is time for a checkpoint. Throws if the last one could not be written.
  bool checkpoint_due();

  // Starts writing `state`, which must be that after the last logged round, on another thread. `clients`
  // is null unless they keep state.
  void start_checkpoint(ModelState state, const ClientStore* clients, double copy_seconds);

  // Waits for any checkpoint in progress, and throws if it could not be written.
  void finish_checkpoint();

  // Gives TensorBoard the rounds that no checkpoint holds, as after a divergence.
  void finish_events();

 private:
  void write(Checkpoint& checkpoint, const ClientStore* clients);

  const RunFolder& folder_;
  CheckpointStore& store_;
  RunSetup setup_;
  RunProgress progress_;
  double earlier_seconds_;
  Stopwatch since_start_;
  Stopwatch since_checkpoint_;
  double copy_seconds_ = 0;
  double write_seconds_ = 0;
  int written_best_round_ = 0;
  int written_scores_round_ = 0;
  File log_;
  EventFile events_;
  std::future<double> writing_;  // last, so that it ends before what it uses
};

}  // namespace covey
