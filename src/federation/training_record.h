// What a run keeps of its rounds besides the model, where clients train outside this process.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "federation/metrics.h"

namespace covey {

// What a client is told with each task, so that it can keep its own state in step with the run.
struct Standing {
  int last_counted = INT32_MAX;       // what it has remembered of any later round's training is void
  std::vector<int> checkpoints = {};  // the rounds that the run may yet go back to
};

struct TrainingRecord {
  int round = 0;
  int since = 0;  // the record began after this round, and takes all until then as counted
  std::map<std::string, int> last_counted = {};
  std::vector<int> checkpoints = {};
  bool has_changed_weights = false;
  int rounds_with_nan_loss = 0;  // in a row, until now

  // For a new run, or a checkpoint that has no record.
  static TrainingRecord starting_after(int round);

  void add_round(int number, const std::vector<std::string>& counted, const Metrics& train);
  void add_checkpoint();
  Standing standing_of(const std::string& client) const;

  // Why the run has learnt nothing; empty if it has, or if it is too soon to tell.
  std::string lack_of_learning(bool is_over) const;
};

}  // namespace covey
