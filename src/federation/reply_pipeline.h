// The stages that a client's reply passes on its way into the sum.
#pragma once

#include <memory>

#include "federation/trainer.h"

namespace covey {

class Algorithm;

struct AlgorithmTraits {
  // What it needs. Either of these two costs speed, since a client's dense layers are then stored whole.
  bool reads_norms = false;         // by `Reply::norm`
  bool reads_updates = false;       // by `Reply::update`
  int side_sums = 0;                // of the updates, each by factors of its own
  bool needs_same_clients = false;  // in every round of a run, since its state is a mean over them all
  std::vector<OptimizerState> optimizer_states = {};

  // What it allows. Each is false until an algorithm says otherwise, so one that says nothing is still right.
  bool allows_programs = false;  // it neither changes local training nor reads how that went
  bool allows_privacy = false;   // it learns nothing of the clients but the sum of their updates
  bool allows_forecast = false;  // it leaves the factors, the divisor and the direction as FedAvg has them
  bool allows_masking = false;   // its step reads the sums and `ServerRound::totals`, and no one report
};

// One sound update. It is valid only during the call that is handed it.
class Reply {
 public:
  Reply(const AlgorithmTraits& traits, const RoundRequest& request, ClientReport& report, Updates& updates,
        int index)
      : traits_(traits), request_(request), report_(report), updates_(updates), index_(index) {}

  const RoundRequest& request() const { return request_; }
  const ClientReport& report() const { return report_; }
  ClientReport& report() { return report_; }

  // As the client made it, whatever the report's `scale`. Each needs its trait.
  double norm() const;
  Tensors update() const;

 private:
  const AlgorithmTraits& traits_;
  const RoundRequest& request_;
  ClientReport& report_;
  Updates& updates_;
  int index_;
};

class ReplyStage {
 public:
  virtual ~ReplyStage() = default;

  // Throws bad input if the stage cannot be combined with the rest of the job.
  virtual void require_compatible(const AlgorithmTraits& /*whole*/) const {}

  // Changes the report's `factor`, `scale` or `addends`, or drops the update by giving it a `fault`. Every
  // rank runs this for its own clients and the server again, and a masked site for itself, so it keeps
  // nothing.
  virtual void apply(Reply& reply) const = 0;
};

class ReplyPipeline {
 public:
  // With the algorithm's stages. Throws bad input if one cannot be combined with the rest.
  explicit ReplyPipeline(const Algorithm& algorithm);

  void add(std::unique_ptr<ReplyStage> stage) { stages_.push_back(std::move(stage)); }

  const AlgorithmTraits& traits() const { return traits_; }

  // The updates' reports, as the stages leave them. One with a fault has a factor of 0.
  std::vector<ClientReport> process(const RoundRequest& request, Updates& updates) const;

 private:
  AlgorithmTraits traits_;
  std::vector<std::unique_ptr<ReplyStage>> stages_;
};

// For `Updates::add_to_sum`.
std::vector<UpdateFactor> factors_of(std::span<const ClientReport> reports);

// By the factors of the updates' processed reports.
void add_to_sums(Updates& updates, std::span<const ClientReport> reports, int side_sums);

}  // namespace covey
