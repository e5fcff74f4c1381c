// A job's first rounds on an engine, with no run folder: for explaining, profiling, checking and tuning.
#pragma once

#include <deque>

#include "app/run_inputs.h"
#include "app/sweep.h"
#include "engine/native_trainer.h"

namespace covey {

class DryRun {
 public:
  using MakeEngine =
      std::function<std::shared_ptr<Engine>(const Graph&, const Dataset&, const std::vector<EngineOptions>&)>;

  // The jobs train as one cohort, and must outlive it.
  DryRun(std::vector<Job*> jobs, std::optional<int> parallel);

  // Replaces any earlier engine. Its weights are zero until `restore_weights`.
  void start(const MakeEngine& make_engine);
  void restore_weights();

  // Returns the round's examples.
  int64_t train(int round);

  // Returns the test examples: 0 if there is nothing to evaluate.
  int64_t evaluate();

  const Job& job() const { return *jobs_.front(); }
  const Engine& engine() const { return *engine_; }

  // "NAME: MODEL (N weights)"
  std::string title() const;

 private:
  std::vector<Job*> jobs_;
  RunInputs inputs_;
  std::vector<const Model*> models_;
  std::vector<EngineOptions> options_;
  std::shared_ptr<Engine> engine_;
};

// The jobs of each group of variants that train as one cohort, with their labels.
struct JobGroup {
  std::vector<Job*> jobs;
  std::vector<std::string> labels;
};
std::vector<JobGroup> job_groups(std::vector<Variant>& variants);

}  // namespace covey
