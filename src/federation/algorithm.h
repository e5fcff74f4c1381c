// What makes one federated algorithm differ from another. The engine, workers, sites and ranks carry out what
// these hooks decide, and know no algorithm by name.
#pragma once

#include "federation/reply_pipeline.h"
#include "federation/server_setup.h"

namespace covey {

struct AlgorithmTraits {
  // What it needs. Any of these three costs speed, since a client's dense layers are then stored whole.
  bool reads_norms = false;    // by `Reply::norm`
  bool reads_updates = false;  // by `Reply::update`
  bool sets_offset = false;    // of `GradientTerms`
  std::vector<OptimizerState> optimizer_states = {};

  // What it allows. Each is false until an algorithm says otherwise, so one that says nothing is still right.
  bool allows_programs = false;  // it neither changes local training nor reads how that went
  bool allows_privacy = false;   // it learns nothing of the clients but the sum of their updates
  bool allows_forecast = false;  // its cohorts, factors and steps can be told before anyone trains
};

// One round at the server.
struct ServerRound {
  int number = 0;  // from 1
  GlobalModel& model;
  RoundRequest request = {};
  std::optional<double> fixed_divisor = {};  // in place of the counted updates' total factor
  std::vector<ClientReport> counted = {};
};

// How the global model is to move. A round whose divisor would be 0 takes no step.
struct ServerUpdate {
  double divisor = 0;                     // of the pending sum
  std::optional<Tensors> direction = {};  // of every changing tensor, in place of the sum over the divisor
  double scale = 1;                       // of the direction, except for statistics
  std::optional<double> epsilon = {};     // the privacy spent once the step is taken
};

// The direction so far, brought to the host for an algorithm to change.
inline Tensors& direction_of(const ServerRound& round, ServerUpdate& update) {
  if (!update.direction) update.direction = round.model.fetch_mean(update.divisor);
  return *update.direction;
}

// A job's algorithm is several of these, each of which amends what the ones before it decided: FedAvg first,
// and privacy last (algorithms/table.cpp). So a new one overrides only what it changes.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual AlgorithmTraits traits() const { return {}; }

  // These two run wherever clients train, so they may depend only on the job.
  virtual void gradient(int /*round*/, GradientTerms& /*terms*/) const {}
  virtual void add_reply_stages(ReplyPipeline& /*pipeline*/) const {}

  // The rest run at the server, in this order. A resumed run or a swarm's next leader starts afresh, so what
  // must outlast a round belongs in `GlobalModel::server_state`.
  virtual void start(const ServerContext& /*context*/) {}
  virtual void select(int /*round*/, std::vector<int>& /*cohort*/) const {}  // in ascending order
  virtual void open_round(ServerRound& /*round*/) {}
  virtual void combine(Reply& /*reply*/) {}
  virtual void server_step(const ServerRound& /*round*/, ServerUpdate& /*update*/) {}

  // For the optimiser's step of this number, counted from 1.
  virtual void optimizer(int /*step*/, ServerRule& /*rule*/) const {}
};

// The job must outlive the result. `own` takes the place of the one that the job names. Throws bad input if
// the parts cannot be combined, or cannot run where the job does.
std::unique_ptr<Algorithm> make_algorithm(const Job& job, std::unique_ptr<Algorithm> own = nullptr);

// What a round asks of every client, with no tasks yet.
RoundRequest request_of(const Job& job, const Algorithm& algorithm, int round);

}  // namespace covey
