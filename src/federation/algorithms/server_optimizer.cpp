#include "federation/algorithms/server_optimizer.h"

#include <cmath>

#include "federation/algorithms/table.h"

namespace covey {
namespace {

class ServerOptimizer final : public Algorithm {
 public:
  explicit ServerOptimizer(const Job& job) : spec_(job.server) {}

  AlgorithmTraits traits() const override {
    return {.optimizer_states = optimizer_states(spec_),
            .allows_programs = true,
            .allows_privacy = true,
            .allows_forecast = true,
            .allows_masking = true};
  }

  void optimizer(int step, ServerRule& rule) const override { rule = server_rule(spec_, step); }

 private:
  const ServerSpec& spec_;
};

}  // namespace

std::unique_ptr<Algorithm> make_server_optimizer(const Job& job) {
  return make_part<ServerOptimizer>(job);
}

std::vector<OptimizerState> optimizer_states(const ServerSpec& server) {
  if (server.optimizer != "sgd") {
    return {{server.optimizer + "_m", 0}, {server.optimizer + "_v", static_cast<float>(server.v0)}};
  }
  if (server.momentum != 0) return {{"velocity", 0}};
  return {};
}

ServerRule server_rule(const ServerSpec& server, int step) {
  if (server.optimizer == "sgd") return {static_cast<float>(server.lr), static_cast<float>(server.momentum)};
  const double correction = server.bias_correction ? std::sqrt(1 - std::pow(server.beta2, step)) /
                                                         (1 - std::pow(server.beta1, step))
                                                   : 1;
  return {.lr = static_cast<float>(server.lr * correction),
          .momentum = static_cast<float>(server.beta1),
          .kind = server.optimizer == "adam"   ? ServerRule::Kind::Adam
                  : server.optimizer == "yogi" ? ServerRule::Kind::Yogi
                                               : ServerRule::Kind::Adagrad,
          .beta2 = static_cast<float>(server.beta2),
          .tau = static_cast<float>(server.tau),
          .gain1 = static_cast<float>(1 - server.beta1),
          .gain2 = static_cast<float>(1 - server.beta2)};
}

}  // namespace covey
