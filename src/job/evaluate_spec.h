// The `evaluate` section of a job.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace covey {

class Section;
struct Job;

struct EvaluateSpec {
  int every = 10;
  std::vector<std::string> metrics = {};  // beyond the loss and the accuracy
  double holdout = 0;
  int finetune = 0;
  std::string best = {};  // empty if no best model is kept
  int patience = 0;       // 0 if the run never stops early

  bool wants(const std::string& metric) const { return std::ranges::count(metrics, metric) > 0; }

  // By which evaluations are compared. Empty if they are not.
  std::string watched() const { return best.empty() && patience > 0 ? "loss" : best; }
};

// The job's other keys have been read.
EvaluateSpec parse_evaluate(const Section& top, const Job& job);

}  // namespace covey
