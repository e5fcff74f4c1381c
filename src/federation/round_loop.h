// The sequence of a round, wherever it runs: open, train, finish, evaluate, log, check, commit.
#pragma once

#include <exception>
#include <optional>
#include <span>

#include "federation/round.h"

namespace covey {

// Where a run's rounds go: a run folder, or a swarm's ledger. It is called on the loop's thread, and what one
// of its first three methods throws is handed to `fail`.
class RoundCommitter {
 public:
  virtual ~RoundCommitter() = default;

  // The number of the round to run. Empty once there is none, which ends the run's part in the loop.
  virtual std::optional<int> next_round() = 0;

  // The model has been stepped, and scored if that was due and no signal cut it short.
  virtual void log_round(const RoundRecord& record) = 0;

  // The round has passed its checks.
  virtual void commit(const RoundRecord& record) = 0;

  // The run is over. `is_model_logged` is false if the model has taken a step that `log_round` has not
  // recorded. If this throws, so does the loop.
  virtual void fail(const std::exception_ptr& cause, bool is_model_logged) = 0;
};

struct RunParts {
  const Job& job;
  Trainer& trainer;
  Server& server;
  RoundCommitter& committer;
};

// Takes each run to its end. Their clients train as one cohort, and each stage takes the runs in order. When
// one fails, the others go on.
void run_rounds(std::span<const RunParts> runs);

}  // namespace covey
