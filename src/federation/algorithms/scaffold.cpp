// SCAFFOLD, option II (Karimireddy et al., 2020). Each client keeps c_i, its mean gradient, and the server
// keeps c, the mean of those over all clients. A client steps along g - c_i + c.
#include "federation/algorithms/local_steps.h"
#include "federation/algorithms/table.h"

namespace covey {
namespace {

// What turns an update into minus the mean of the corrected gradients behind it.
double per_distance(double steps, double lr, double momentum) {
  return steps > 0 && lr > 0 ? 1 / (lr * distance_of_steps(steps, momentum)) : 0;
}

// The change of c_i follows from the update, so it need not be sent.
class ControlStage final : public ReplyStage {
 public:
  void apply(Reply& reply) const override {
    const LocalSpec& local = reply.request().local;
    ClientReport& report = reply.report();
    report.side_factors = {
        static_cast<float>(per_distance(static_cast<double>(report.steps), local.lr, local.momentum))};
    report.addends["moved"] = report.side_factors.front() != 0 ? 1 : 0;
  }
};

class Scaffold final : public Algorithm {
 public:
  explicit Scaffold(const Job& job) : momentum_(job.local.momentum) { require_local_sgd(job); }

  AlgorithmTraits traits() const override {
    return {.side_sums = 1, .needs_same_clients = true, .allows_masking = true};
  }

  void client_rule(ClientRule& rule) const override {
    const Coefficient of_update = [momentum = momentum_](const ClientFacts& client) {
      return -per_distance(client.steps, client.lr, momentum);
    };
    const Coefficient of_shared = [of_update](const ClientFacts& client) {
      return of_update(client) != 0 ? -1 : 0;
    };
    rule.shared = {"control"};
    rule.offset = {{VectorTerm::Of::Shared}, {VectorTerm::Of::State, 0, fixed_at(-1)}};
    rule.state = {{"control",
                   {{VectorTerm::Of::Update, 0, of_update},
                    {VectorTerm::Of::State},
                    {VectorTerm::Of::Shared, 0, of_shared}}}};
  }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    pipeline.add(std::make_unique<ControlStage>());
  }

  void start(const ServerContext& context) override { context_ = context; }

  void server_step(const ServerRound& round, ServerUpdate& /*update*/) override {
    const double moved = round.totals.addend("moved");
    const Tensors sum = round.model.take_side_sum(0);
    for (const ChangingTensor& tensor : context_.tensors) {
      if (tensor.is_statistic) continue;
      const float* summed = sum.floats(sum.at(tensor.name)).data();
      for (float& control : server_values(round.model, std::string(kSharedPrefix) + "control/", tensor))
        control = static_cast<float>(control - (moved * control + *summed++) / context_.population);
    }
  }

 private:
  double momentum_;
  ServerContext context_;
};

}  // namespace

NamedAlgorithm scaffold() {
  return {{"scaffold", "Corrects each client's drift with control variates."}, make_part<Scaffold>};
}

}  // namespace covey
