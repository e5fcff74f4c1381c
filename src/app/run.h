// One run of a job in its folder, new or resumed. A simulation and a server take the same steps through it.
#pragma once

#include <span>

#include "app/model_weights.h"
#include "app/observers.h"
#include "app/sweep.h"
#include "record/checkpoint_store.h"
#include "record/run_start.h"

namespace covey {

// What a job is at round 0. The caller says in `setup` where it will train.
struct InitialState {
  RunSetup setup;
  ModelState model = {};
};

InitialState initial_state(const Job& job, uint64_t data_fingerprint, const Model& model);

// For a job of programs, whose `weights` are empty unless they are known yet.
RunSetup program_setup(const Job& job, const Tensors& weights);

struct RunResult {
  std::string label;
  Path folder;

  // Neither is set for a run that was not begun.
  std::optional<Summary> summary = {};
  std::optional<Error> error = {};
};

// `restore` comes before `set_trainer`, and those two and `claim` before `train_runs`.
class Run {
 public:
  // Checks the folder, and creates nothing. A run of a sweep lies in `sweep_folder`, under its label.
  Run(Variant variant, const FolderOptions& options, const Path& sweep_folder = {});
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  Variant& variant() { return variant_; }
  Job& job() { return variant_.job; }
  const RunFolder& folder() const { return folder_; }
  RunStart& start() { return start_; }
  bool has_checkpoint_to_resume() const { return resumes_ && folder_.has_checkpoint(); }

  // Returns the model to go on from: under --resume, the last checkpoint's. Throws bad input if that is
  // another job's.
  ModelState restore(InitialState initial);

  // It must outlive the run's rounds. Throws bad input if the job's rules cannot run on it.
  void set_trainer(Trainer& trainer);

  // Takes the folder, after which a signal stops the run cleanly. `set_up` is the part of starting that needs
  // the folder. If it throws bad input, a new run leaves no trace; for any other error, it leaves a summary.
  void claim(const std::function<void()>& set_up = {});

  void note_resumption() const;

  RunResult result() const { return {variant_.label, folder_.path(), summary_, error_}; }
  void fail(const Error& error) { error_ = error; }

 private:
  friend void train_runs(std::span<Run* const> runs, int classes, const RunObserver& observer);

  void go_on_from(Checkpoint checkpoint, ModelState& model);
  void end_before_first_round(const Error& error);

  Variant variant_;
  bool resumes_;
  std::optional<Path> named_folder_;
  RunFolder folder_;
  CheckpointStore store_{folder_};
  RunStart start_;
  Trainer* trainer_ = nullptr;
  std::optional<Summary> summary_;
  std::optional<Error> error_;
};

// Takes runs whose clients train as one cohort to their ends. What ends one early is left in its result.
void train_runs(std::span<Run* const> runs, int classes, const RunObserver& observer);

// If settings have changed, job.yaml is about to be replaced, and would not say how the earlier rounds were
// made.
void keep_earlier_job(const RunFolder& folder, const RunStart& start);

}  // namespace covey
