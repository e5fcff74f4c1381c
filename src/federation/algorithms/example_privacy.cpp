// The server's part in DP-SGD (Abadi et al., 2016), which is only to count each client's steps.
#include "federation/algorithms/table.h"
#include "federation/privacy/example_accounts.h"

namespace covey {
namespace {

class ExamplePrivacy final : public Algorithm {
 public:
  explicit ExamplePrivacy(const Job& job) : job_(job) {}

  // A site tells its number of examples all the same, since that is taken as public.
  AlgorithmTraits traits() const override { return {.allows_masking = true}; }

  void start(const ServerContext& context) override {
    population_ = context.population;
    accounts_.emplace(job_.example_privacy.value().noise_multiplier.value(),
                      job_.example_privacy.value().delta);
  }

  void server_step(const ServerRound& round, ServerUpdate& update) override {
    // For each client: the rounds for which it was drawn, and the fewest and most batches that it has had.
    Tensors& state = round.model.server_state();
    if (state.find(kName) == nullptr) state.add(kName, kInt64, {population_, 3});
    const std::span clients(
        reinterpret_cast<std::array<int64_t, 3>*>(state.writable_bytes(state.at(kName)).data()), population_);
    // A late update may have been seen, too.
    for (const ClientTask& task : round.request.tasks) ++clients[task.client][0];
    for (const auto* reports : {&round.counted, &round.dropped}) {
      for (const ClientReport& report : *reports) {
        if (report.examples == 0) continue;
        auto& [rounds, fewest, most] = clients[report.client];
        const int64_t batches = batches_in_epoch(job_.local, report.examples);
        fewest = fewest == 0 ? batches : std::min(fewest, batches);
        most = std::max(most, batches);
      }
    }
    std::map<int64_t, int64_t> steps;
    for (const auto& [rounds, fewest, most] : clients) {
      if (fewest > 0)
        steps[fewest] = std::max(steps[fewest], rounds * private_steps_in_round(job_.local, most));
    }
    update.epsilon = accounts_.value().epsilon(steps);
  }

 private:
  static constexpr const char* kName = "privacy/clients";

  const Job& job_;
  int population_ = 0;
  std::optional<ExampleAccounts> accounts_;
};

}  // namespace

std::unique_ptr<Algorithm> make_example_privacy(const Job& job) {
  return make_part<ExamplePrivacy>(job);
}

}  // namespace covey
