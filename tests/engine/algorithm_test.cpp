// Algorithms written with the hooks alone, as a new file in federation/algorithms would be.
#include "engine/cpu/cpu_device.h"
#include "federation/host_model.h"
#include "federation/round.h"
#include "support/errors.h"
#include "support/trial.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

// Server momentum of 0.9, kept in the algorithm's own state.
class OwnMomentum final : public Algorithm {
 public:
  void server_step(const ServerRound& round, ServerUpdate& update) override {
    Tensors& state = round.model.server_state();
    for (const auto& [name, direction] : direction_of(round, update)) {
      if (state.find(name) == nullptr) state.add_floats(name, {std::ssize(direction)});
      const std::span<float> velocity = state.floats(state.at(name));
      for (size_t i = 0; i < velocity.size(); ++i)
        direction[i] = velocity[i] = 0.9F * velocity[i] + direction[i];
    }
  }
};

// Adds a tenth of the round's starting weights to every gradient. With a pull of a tenth, that is weight
// decay.
class OwnDecay final : public Algorithm {
 public:
  void gradient(int /*round*/, GradientTerms& terms) const override { terms.pull += 0.1; }
  void client_rule(ClientRule& rule) const override {
    rule.offset = {{VectorTerm::Of::Start, 0, fixed_at(0.1)}};
  }
};

Trial algorithm_trial() {
  return {{{6}, {linear_layer("a", 5), linear_layer("b", 3)}}, {5, 1, 3}};
}

Job plain_job() {
  Job job;
  job.rounds = 3;
  job.local = {.batch = 2, .lr = 0.05};
  return job;
}

using MakeOwn = std::unique_ptr<Algorithm> (*)();

template <class Own>
std::unique_ptr<Algorithm> make_own() {
  return std::make_unique<Own>();
}

// Every round has a new engine and a new server, as after a resume.
std::vector<double> change_over_run(Device& device, const Job& job, MakeOwn own = nullptr) {
  const Trial trial = algorithm_trial();
  const auto made = [&] { return own != nullptr ? own() : nullptr; };
  const AlgorithmTraits traits = make_algorithm(job, made())->traits();
  ModelState state{trial.start};
  for (int number = 1; number <= job.rounds; ++number) {
    const auto trainer = trial.trainer(device, {.local = job.local,
                                                .optimizer_states = traits.optimizer_states,
                                                .pulls = true,
                                                .rule = client_rule_of(*make_algorithm(job, made()))});
    trainer->model().restore(state);
    Server server(job, *trainer, {}, 1, made());
    trainer->train(server.open_round(number), [&](Updates& updates) { server.take(updates); });
    EXPECT_TRUE(server.step());
    state = trainer->model().save();
  }
  std::vector<double> change;
  const Weights start = to_weights(trial.start);
  for (const auto& [name, values] : to_weights(state.weights)) {
    for (size_t i = 0; i < values.size(); ++i) change.push_back(values[i] - start.at(name)[i]);
  }
  return change;
}

using AlgorithmTest = BackendTest;

TEST_P(AlgorithmTest, AServersOwnStateOutlastsAResume) {
  Job with_momentum = plain_job();
  with_momentum.server.momentum = 0.9;
  const std::vector<double> expected = change_over_run(*device, with_momentum);
  EXPECT_LT(relative_error(change_over_run(*device, plain_job(), make_own<OwnMomentum>), expected),
            tolerance());
  EXPECT_GT(relative_error(change_over_run(*device, plain_job()), expected), 0.1);
}

TEST_P(AlgorithmTest, APullAndAnOffsetReachTheClients) {
  Job with_decay = plain_job();
  with_decay.local.weight_decay = 0.1;
  const std::vector<double> expected = change_over_run(*device, with_decay);
  EXPECT_LT(relative_error(change_over_run(*device, plain_job(), make_own<OwnDecay>), expected), tolerance());
  EXPECT_GT(relative_error(change_over_run(*device, plain_job()), expected), 0.05);
}

INSTANTIATE_TEST_SUITE_P(Main, AlgorithmTest, ::testing::ValuesIn(main_backends()),
                         ::testing::PrintToStringParamName());

TEST(AnAlgorithm, ThatPromisesNothingIsNeverForecastPrivateOrGivenToPrograms) {
  Job job = plain_job();
  EXPECT_TRUE(make_algorithm(job)->traits().allows_forecast);
  EXPECT_FALSE(make_algorithm(job, make_own<OwnMomentum>())->traits().allows_forecast);

  Job secret = job;
  secret.server.weight_by_examples = false;
  secret.privacy = {.noise_multiplier = 1};
  EXPECT_THAT(refusal([&] { make_algorithm(secret, make_own<OwnMomentum>()); }),
              HasSubstr("void the privacy"));

  Job scripted = job;
  scripted.trainer.emplace();
  EXPECT_THAT(refusal([&] { make_algorithm(scripted, make_own<OwnMomentum>()); }),
              HasSubstr("native engine"));
}

template <class Own>
class Forecasting final : public Algorithm {
 public:
  AlgorithmTraits traits() const override { return {.allows_forecast = true}; }
  void open_round(ServerRound& round) override { own_.open_round(round); }
  void server_step(const ServerRound& round, ServerUpdate& update) override {
    own_.server_step(round, update);
  }

 private:
  Own own_;
};

class SilentReader final : public Algorithm {
 public:
  void combine(const Reply& reply) override { reply.norm(); }
};

TEST(AnAlgorithm, ThatBeliesItsTraitsIsStoppedOnAnyDevice) {
  const auto device = cpu::open_device();
  const auto complaint = [&](MakeOwn own) -> std::string {
    try {
      change_over_run(*device, plain_job(), own);
    } catch (const std::exception& error) {
      return error.what();
    }
    return "";
  };
  EXPECT_THAT(complaint(make_own<Forecasting<OwnMomentum>>), HasSubstr("allows a forecast"));
  EXPECT_THAT(complaint(make_own<SilentReader>), HasSubstr("reads norms"));
}

Tensors weight_and_statistic(float weight, float statistic) {
  Tensors tensors;
  tensors.add_floats("weight", {1})[0] = weight;
  tensors.add_floats("mean", {1})[0] = statistic;
  return tensors;
}

TEST(AHostModel, ScalesParametersApartFromStatisticsAndKeepsTheServersState) {
  const Tensors start = weight_and_statistic(1, 1);
  HostModel model(start.entries(), {.buffers = {"mean"}}, {});
  model.restore({start});
  const Descriptor file = memory_file("update");
  model.add_to_sum(store(weight_and_statistic(3, 3), file.get()), {1, 4});
  EXPECT_EQ(to_weights(model.fetch_mean(4)), to_weights(weight_and_statistic(0.5, 2)));
  RoundRequest request;
  ServerUpdate update{4};
  EXPECT_THAT(direction_of({1, model, request}, update), ::testing::ElementsAre(::testing::Key("weight")));
  model.step({.direction_scale = 3}, 4);
  model.server_state() = start;

  HostModel resumed(start.entries(), {.buffers = {"mean"}}, {});
  resumed.restore(model.save());
  EXPECT_EQ(to_weights(resumed.fetch_weights()), to_weights(weight_and_statistic(2.5, 3)));
  EXPECT_EQ(to_weights(resumed.server_state()), to_weights(start));
}

}  // namespace
}  // namespace covey::testing
