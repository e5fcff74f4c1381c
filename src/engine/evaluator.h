// Scores the global weights on test data.
#pragma once

#include <optional>

#include "engine/workspace.h"

namespace covey {

// The test set is cut into pretend clients that share the global weights and only run forward.
class Evaluator {
 public:
  // Moves the test data to the device. The device and the dataset must outlive the evaluator.
  Evaluator(Device& device, const Graph& graph, const Dataset& dataset, const WeightLayout& layout);

  // What `reserve` will allocate.
  double bytes_needed(int parallel) const;
  void reserve(const DeviceModel& model, int parallel);

  Metrics run();

 private:
  Concurrency concurrency(int parallel) const;

  Device& device_;
  int examples_;
  Feed feed_;
  Plan plan_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace covey
