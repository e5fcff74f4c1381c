// The rules of a round: sample, train, drop, combine, step, evaluate.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "federation/server.h"
#include "job/job.h"

namespace covey {

struct RoundRecord {
  int round = 0;
  double seconds = 0;  // without evaluation
  double evaluation_seconds = 0;
  std::vector<std::string> clients;                          // those counted, in client order
  std::vector<int> ranks;                                    // of each of those
  std::vector<std::pair<std::string, std::string>> dropped;  // name and reason
  std::vector<std::pair<std::string, Placement>> placements;
  int64_t examples = 0;
  Metrics train;
  Evaluation scores;
  Traffic traffic;
  std::optional<double> epsilon;

  // Under privacy for each client, where all that tells of training stays empty: who was drawn is secret.
  bool hides_clients = false;
  bool dropped_some = false;
  std::optional<double> clip;  // if that adapts

  std::string leader = {};  // in a swarm

  bool is_masked = false;
  std::string why_void = {};  // a masked round left the model as it was
};

// One round of one run. Its stages are apart so that a caller can interleave the rounds of several runs.
class Round {
 public:
  // `number` counts from 1.
  Round(const Job& job, Trainer& trainer, Server& server, int number);

  // What is to be trained. It refers to this round.
  Assignment assignment();

  // Steps the global model. Throws, leaving it unchanged, if every update was dropped or one is suspect, and
  // the run is not private.
  RoundRecord finish();

 private:
  void refuse_suspect() const;
  void note_counted(const Metrics& train) const;

  const Job& job_;
  Trainer& trainer_;
  Server& server_;
  int number_;
  const RoundRequest& request_;
  std::optional<Forecast> forecast_;
  std::vector<ClientReport> reports_;
};

bool is_evaluated(const Job& job, int round);
Evaluation evaluate(const Job& job, Trainer& trainer);

// Throws if a loss shows that the model has diverged.
void evaluate_if_due(const Job& job, Trainer& trainer, RoundRecord& record);

Divergence diverged(const Job& job, int round, const std::string& symptom);
void require_finite(const Job& job, int round, const ModelState& state);

// Throws if a program's losses are all NaN, or it changes no weight.
void require_learning(const Job& job, Trainer& trainer, bool is_over);

std::string lower_learning_rate_hint(const Job& job);

}  // namespace covey
