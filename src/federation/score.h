// An evaluation's results, pooled and for each client.
#pragma once

#include <memory>

#include "federation/metrics.h"
#include "federation/predictions.h"

namespace covey {

// Of one client's examples in one split.
struct Tallies {
  Metrics metrics = {};
  Predictions predictions = {};

  Tallies& operator+=(const Tallies& other);
};

struct ClientScore {
  std::string client;
  std::optional<int64_t> examples;  // a masked site does not tell
  std::map<std::string, double> numbers;
};

struct Score : Metrics {
  std::optional<Spread> spread = {};          // if the data names clients
  std::map<std::string, double> values = {};  // of the job's `evaluate.metrics`
  std::vector<std::vector<int64_t>> confusion = {};
  std::map<std::string, std::vector<std::pair<std::string, double>>> worst = {};  // a few clients, by metric
  int client_count = 0;
  std::shared_ptr<const std::vector<ClientScore>> clients = {};  // not kept in checkpoints

  // Every metric that is one number, by its name in the log.
  std::map<std::string, double> numbers() const;
};

struct Evaluation {
  std::optional<Score> test = {};
  std::optional<Score> validation = {};

  // By which the best model is chosen.
  const std::optional<Score>& deciding() const { return validation ? validation : test; }
};

// Pools the clients' tallies into a score.
class ScoreSheet {
 public:
  // `wanted` must outlive it.
  explicit ScoreSheet(const EvaluateSpec& wanted) : wanted_(wanted) {}

  // With no name, the examples are no one client's.
  void add(const Tallies& tallies, const std::optional<std::string>& client = {});

  // Of a client whose tallies are in a masked sum, which is added with no name.
  void add_own_numbers(const std::string& client, std::map<std::string, double> numbers);

  // Empty if nothing was scored.
  std::optional<Score> score() const;

 private:
  Score score_of(const Tallies& tallies) const;

  const EvaluateSpec& wanted_;
  Tallies total_;
  std::vector<double> by_client_;  // accuracies or, where there are none, losses
  std::vector<ClientScore> clients_;
};

// As it is for losses and errors.
bool is_better_lower(const std::string& metric);

}  // namespace covey
