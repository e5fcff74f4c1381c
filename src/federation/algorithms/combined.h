// Several algorithms as one: each hook is called on each in turn.
#pragma once

#include "federation/algorithm.h"

namespace covey {

class CombinedAlgorithm final : public Algorithm {
 public:
  void add(std::unique_ptr<Algorithm> part) {
    const AlgorithmTraits own = part->traits();
    traits_.reads_norms = traits_.reads_norms || own.reads_norms;
    traits_.reads_updates = traits_.reads_updates || own.reads_updates;
    traits_.side_sums += own.side_sums;
    traits_.needs_same_clients = traits_.needs_same_clients || own.needs_same_clients;
    for (const OptimizerState& state : own.optimizer_states) traits_.optimizer_states.push_back(state);
    traits_.allows_programs = traits_.allows_programs && own.allows_programs;
    traits_.allows_privacy = traits_.allows_privacy && own.allows_privacy;
    traits_.allows_forecast = traits_.allows_forecast && own.allows_forecast;
    traits_.allows_masking = traits_.allows_masking && own.allows_masking;
    parts_.push_back(std::move(part));
  }

  AlgorithmTraits traits() const override { return traits_; }

  void gradient(int round, GradientTerms& terms) const override {
    for (const auto& part : parts_) part->gradient(round, terms);
  }
  void client_rule(ClientRule& rule) const override {
    for (const auto& part : parts_) part->client_rule(rule);
  }
  void add_reply_stages(ReplyPipeline& pipeline) const override {
    for (const auto& part : parts_) part->add_reply_stages(pipeline);
  }
  void start(const ServerContext& context) override {
    for (const auto& part : parts_) part->start(context);
  }
  void select(int round, std::vector<int>& cohort) const override {
    for (const auto& part : parts_) part->select(round, cohort);
  }
  void open_round(ServerRound& round) override {
    for (const auto& part : parts_) part->open_round(round);
  }
  void combine(const Reply& reply) override {
    for (const auto& part : parts_) part->combine(reply);
  }
  void server_step(const ServerRound& round, ServerUpdate& update) override {
    for (const auto& part : parts_) part->server_step(round, update);
  }
  void optimizer(int step, ServerRule& rule) const override {
    for (const auto& part : parts_) part->optimizer(step, rule);
  }

 private:
  AlgorithmTraits traits_{
      .allows_programs = true, .allows_privacy = true, .allows_forecast = true, .allows_masking = true};
  std::vector<std::unique_ptr<Algorithm>> parts_;
};

}  // namespace covey
