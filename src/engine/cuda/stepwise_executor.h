// Takes a plan through the same launches as a run, but hands each stage's to an inspector: to be counted,
// timed, checked or tuned.
#pragma once

#include <map>

#include "engine/cuda/launches.h"
#include "engine/device.h"

namespace covey::cuda {

struct StageRun {
  Stage stage;
  const Plan& plan;
  const Program& program;
  const Coverage& coverage;
  std::span<const Slot> slots;  // the host's view of the clients that take part, before the stage
  const Launches& launches;
};

// On a real GPU it must run the launches.
using Inspector = std::function<void(const StageRun&)>;

class StepwiseExecutor final : public Executor {
 public:
  StepwiseExecutor(Inspector inspect, Target target, Plan plan, const Frame& frame, int capacity);

  void run_clients(std::span<const Slot> slots) override;
  void combine(const WaveShare& wave) override;

 private:
  void run_once(Stage stage, const Program& program, int covered, std::span<const Slot> slots) const;

  Inspector inspect_;
  Target target_;
  Plan plan_;
  Frame frame_;
  int capacity_;
  std::vector<Slot> slots_;
  std::map<int, Launches> steps_;  // by the slots that they cover
};

// Adds the stage's launches to the log, with their seconds if they were timed.
void log_launches(const StageRun& run, std::span<const double> seconds, WorkLog& log);

}  // namespace covey::cuda
