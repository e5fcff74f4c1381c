// Ditto (Li et al., 2021): FedAvg, while each client also trains a model of its own, pulled towards the one
// that it received.
#include "federation/algorithms/table.h"

namespace covey {
namespace {

class Ditto final : public Algorithm {
 public:
  explicit Ditto(const Job& job) : pull_(job.algorithm.parameters.at("pull")) {
    if (!job.model.personal.empty())
      throw job.error("personal", "under ditto, each client already has a whole model of its own",
                      "remove it; in a study, run ditto apart, and give both folders to `covey report`");
    if (job.example_privacy) {
      throw job.error("algorithm", "ditto trains twice on each example, which privacy does not account for",
                      "use `personal` layers, or remove `privacy`");
    }
  }

  AlgorithmTraits traits() const override { return {.allows_masking = true}; }

  void client_rule(ClientRule& rule) const override {
    rule.state = {{kPersonal, {}}};
    rule.own_model_pull = pull_;
  }

  // For the clients that are first drawn later.
  void open_round(ServerRound& round) override {
    if (round.number > 1) return;
    const Tensors weights = round.model.fetch_weights();
    for (const ChangingTensor& tensor : round.model.changing_tensors()) {
      std::ranges::copy(
          weights.floats(weights.at(tensor.name)),
          server_values(round.model, fmt::format("{}{}/", kInitialPrefix, kPersonal), tensor).begin());
    }
  }

 private:
  double pull_;
};

}  // namespace

NamedAlgorithm ditto() {
  return {
      {"ditto",
       "FedAvg, and a personal model for each client.",
       {{"pull", key_table::number(kNotNegative), "0.1", "Of the personal model, towards the global one."}}},
      make_part<Ditto>};
}

}  // namespace covey
