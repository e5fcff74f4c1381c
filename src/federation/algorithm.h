// What makes one federated algorithm differ from another. The engine, workers, sites and ranks carry out what
// these hooks decide, and know no algorithm by name.
#pragma once

#include "federation/client_rule.h"
#include "federation/reply_pipeline.h"
#include "federation/server_setup.h"

namespace covey {

// One round at the server.
struct ServerRound {
  int number = 0;  // from 1
  GlobalModel& model;
  RoundRequest& request;
  std::optional<double> fixed_divisor = {};  // in place of the counted updates' total factor
  std::vector<ClientReport> counted = {};
  std::vector<ClientReport> dropped = {};
  CohortTotals totals = {};  // its `train` and `examples` only if the round is masked
  bool is_masked = false;
};

// How the global model is to move. A round whose divisor would be 0 takes no step.
struct ServerUpdate {
  double divisor = 0;                     // of the pending sum
  std::optional<Tensors> direction = {};  // of every changing tensor, in place of the sum over the divisor
  double scale = 1;                       // of the direction, except for statistics
  std::optional<double> epsilon = {};     // the privacy spent once the step is taken
};

// The parameters' direction so far, by name, brought to the host for an algorithm to change. Statistics are
// left out, since momentum on a variance can take it below zero.
std::map<std::string, std::span<float>> direction_of(const ServerRound& round, ServerUpdate& update);

// The values that the server's state has for one of the model's tensors, as PREFIX + its name. They start at
// 0, and the span lasts until the next call.
std::span<float> server_values(GlobalModel& model, const std::string& prefix, const ChangingTensor& tensor);

// A job's algorithm is several of these, each of which amends what the ones before it decided: FedAvg first,
// and privacy last (algorithms/table.cpp). So a new one overrides only what it changes.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual AlgorithmTraits traits() const { return {}; }

  // Sites run these two, and of the job they know only `algorithm`, `local`, `rounds` and `seed`.
  virtual void gradient(int /*round*/, GradientTerms& /*terms*/) const {}
  virtual void client_rule(ClientRule& /*rule*/) const {}

  // Every rank runs this, with the whole job.
  virtual void add_reply_stages(ReplyPipeline& /*pipeline*/) const {}

  // The rest run at the server, in this order. A resumed run or a swarm's next leader starts afresh, so what
  // must outlast a round belongs in `GlobalModel::server_state`.
  virtual void start(const ServerContext& /*context*/) {}
  virtual void select(int /*round*/, std::vector<int>& /*cohort*/) const {}  // in ascending order
  virtual void open_round(ServerRound& /*round*/) {}
  virtual void combine(const Reply& /*reply*/) {}
  virtual void server_step(const ServerRound& /*round*/, ServerUpdate& /*update*/) {}

  // For the optimiser's step of this number, counted from 1.
  virtual void optimizer(int /*step*/, ServerRule& /*rule*/) const {}
};

// The job must outlive the result. `own` takes the place of the one that the job names. Throws bad input if
// the parts cannot be combined, or cannot run where the job does.
std::unique_ptr<Algorithm> make_algorithm(const Job& job, std::unique_ptr<Algorithm> own = nullptr);

ClientRule client_rule_of(const Algorithm& algorithm);

// What a round asks of every client, with no tasks yet.
RoundRequest request_of(const Job& job, const Algorithm& algorithm, int round);

}  // namespace covey
