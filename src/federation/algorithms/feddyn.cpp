// FedDyn (Acar et al., 2021). Each client keeps h_i, the sum of its updates, and steps along
// g + alpha (w - start + h_i). The next model is the cohort's plain mean, plus the mean of h_i over all
// clients.
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class DriftStage final : public ReplyStage {
 public:
  void apply(Reply& reply) const override {
    reply.report().factor = 1;
    reply.report().side_factors = {1};
  }
};

class FedDyn final : public Algorithm {
 public:
  explicit FedDyn(const Job& job) : alpha_(job.algorithm.parameters.at("alpha")) {
    if (job.server.is_robust()) {
      throw job.error("server.aggregate",
                      "feddyn adds the plain sum of all updates, which would undo a robust rule",
                      "remove it, or use another algorithm");
    }
  }

  AlgorithmTraits traits() const override {
    return {.side_sums = 1, .needs_same_clients = true, .allows_masking = true};
  }

  void gradient(int /*round*/, GradientTerms& terms) const override { terms.pull += alpha_; }

  void client_rule(ClientRule& rule) const override {
    rule.offset = {{VectorTerm::Of::State, 0, fixed_at(alpha_)}};
    rule.state = {{"drift", {{VectorTerm::Of::Update}, {VectorTerm::Of::State}}}};
  }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    pipeline.add(std::make_unique<DriftStage>());
  }

  void start(const ServerContext& context) override { context_ = context; }

  void server_step(const ServerRound& round, ServerUpdate& update) override {
    const Tensors sum = round.model.take_side_sum(0);
    const std::map<std::string, std::span<float>> direction = direction_of(round, update);
    for (const ChangingTensor& tensor : context_.tensors) {
      if (tensor.is_statistic) continue;
      const float* summed = sum.floats(sum.at(tensor.name)).data();
      float* moved = direction.at(tensor.name).data();
      for (float& drift : server_values(round.model, "drift/", tensor))
        *moved++ += drift += *summed++ / static_cast<float>(context_.population);
    }
  }

 private:
  double alpha_;
  ServerContext context_;
};

}  // namespace

NamedAlgorithm feddyn() {
  return {{"feddyn",
           "Adds a term to each client's loss that makes its optimum the federation's.",
           {{"alpha", key_table::number(kPositive), "0.01", "The strength of that term."}}},
          make_part<FedDyn>};
}

}  // namespace covey
