// The stages that a client's reply passes on its way into the sum.
#pragma once

#include <memory>

#include "federation/trainer.h"

namespace covey {

struct AlgorithmTraits;

// One sound update. It is valid only during the call that is handed it.
class Reply {
 public:
  Reply(const RoundRequest& asked, ClientReport& reported, Updates& updates, int index)
      : request(asked), report(reported), updates_(updates), index_(index) {}

  // As the client made it, whatever the report's `scale`.
  double norm() const { return updates_.norm(index_); }
  Tensors update() const { return updates_.fetch(index_); }

  const RoundRequest& request;
  ClientReport& report;

 private:
  Updates& updates_;
  int index_;
};

class ReplyStage {
 public:
  virtual ~ReplyStage() = default;

  // Throws bad input if the stage cannot be combined with the rest of the job.
  virtual void require_compatible(const AlgorithmTraits& /*whole*/) const {}

  // Changes the report's `factor` or `scale`, or drops the update by giving it a `fault`. Every rank runs
  // this for its own clients and the server again, so it keeps nothing.
  virtual void apply(Reply& reply) const = 0;
};

class ReplyPipeline {
 public:
  void add(std::unique_ptr<ReplyStage> stage) { stages_.push_back(std::move(stage)); }

  void require_compatible(const AlgorithmTraits& whole) const;

  // The updates' reports, as the stages leave them. One with a fault has a factor of 0.
  std::vector<ClientReport> process(const RoundRequest& request, Updates& updates) const;

 private:
  std::vector<std::unique_ptr<ReplyStage>> stages_;
};

// For `Updates::add_to_sum`.
std::vector<UpdateFactor> factors_of(std::span<const ClientReport> reports);

}  // namespace covey
