// FedNova (Wang et al., 2020). Each update is divided by how much local work went into it, so that a client
// with more steps pulls no harder than its weight says. The mean is then scaled back to a usual length.
#include <cmath>

#include "federation/algorithms/local_steps.h"
#include "federation/algorithms/table.h"

namespace covey {
namespace {

// The sum of the coefficients that a client's gradients have in its update, over the learning rate.
double local_work(const RoundRequest& request, int64_t step_count) {
  const auto steps = static_cast<double>(step_count);
  const double shrink = request.local.lr * request.gradient.pull;
  if (shrink != 0) return -std::expm1(steps * std::log1p(-shrink)) / shrink;
  return distance_of_steps(steps, request.local.momentum);
}

class NormalizeStage final : public ReplyStage {
 public:
  void apply(Reply& reply) const override {
    ClientReport& report = reply.report();
    const double work = local_work(reply.request(), report.steps);
    report.scale *= report.steps > 0 ? 1 / work : 0;
    // Under prox the paper scales back by the steps themselves, which undoes the pull's shortening.
    report.addends["work"] =
        report.factor * (reply.request().gradient.pull != 0 ? static_cast<double>(report.steps) : work);
  }
};

class FedNova final : public Algorithm {
 public:
  explicit FedNova(const Job& job) {
    const LocalSpec& local = job.local;
    require_local_sgd(job);
    if (local.momentum != 0 && local.prox != 0) {
      throw job.error("local.prox", "fednova has a rule for momentum and one for prox, but none for both",
                      "set local.momentum or local.prox to 0");
    }
    if (job.server.is_robust()) {
      throw job.error(
          "server.aggregate",
          "fednova scales the step by a mean of the clients' work, which would undo a robust rule",
          "remove it, or use another algorithm");
    }
    if (local.lr * local.prox > 1) {
      throw job.error("local.prox", "times local.lr is above 1, where fednova's measure of work fails",
                      "lower one of them");
    }
  }

  AlgorithmTraits traits() const override { return {.allows_masking = true}; }

  void add_reply_stages(ReplyPipeline& pipeline) const override {
    pipeline.add(std::make_unique<NormalizeStage>());
  }

  void server_step(const ServerRound& round, ServerUpdate& update) override {
    update.scale *= round.totals.addend("work") / update.divisor;
  }
};

}  // namespace

NamedAlgorithm fednova() {
  return {{"fednova", "Normalises each update by its client's number of steps."}, make_part<FedNova>};
}

}  // namespace covey
