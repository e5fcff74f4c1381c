// The global model on every back end: the server's optimisers, and what each kind of tensor takes from a
// step.
#include <algorithm>

#include "base/random.h"
#include "federation/algorithms/server_optimizer.h"
#include "support/trial.h"

namespace covey::testing {
namespace {

using Role = Parameter::Role;

constexpr int64_t kSize = 45;  // leaves padding

WeightLayout one_of_each_role() {
  const auto tensor = [](const char* name, Role role) {
    return Parameter{
        .name = name, .shape = {9, 5}, .role = role, .demanded_layout = Layout::in_order({9, 5}, {1, 0})};
  };
  return {{tensor("frozen", Role::Frozen), tensor("trained", Role::Trained),
           tensor("statistic", Role::Statistic)},
          std::vector<bool>(3)};
}

Tensors random_tensors(const std::vector<std::string>& names, uint64_t seed, double scale) {
  RandomStream random(seed_key(seed, "tensors"));
  Tensors tensors;
  for (const std::string& name : names) {
    for (float& value : tensors.add_floats(name, {9, 5})) value = static_cast<float>(scale * random.normal());
  }
  return tensors;
}

// One weight's optimiser, as the papers state it.
struct Formula {
  ServerSpec spec;
  double m = 0;
  double v = spec.v0;
  int steps = 0;

  double change(double d) {
    ++steps;
    if (spec.optimizer == "sgd") return spec.lr * (m = spec.momentum * m + d);
    m = spec.beta1 * m + (1 - spec.beta1) * d;
    if (spec.optimizer == "adagrad") v += d * d;
    if (spec.optimizer == "adam") v = spec.beta2 * v + (1 - spec.beta2) * d * d;
    if (spec.optimizer == "yogi") v -= (1 - spec.beta2) * std::copysign(d * d, v - d * d);
    const double k = std::sqrt(1 - std::pow(spec.beta2, steps)) / (1 - std::pow(spec.beta1, steps));
    return spec.lr * (spec.bias_correction ? k : 1) * m / (std::sqrt(v) + spec.tau);
  }
};

class GlobalModelTest : public BackendTest {
 protected:
  std::unique_ptr<DeviceModel> model_for(const ServerSpec& spec, const ModelState& state) {
    auto model = std::make_unique<DeviceModel>(
        *device, std::make_shared<ModelArrays>(*device, one_of_each_role(), 1), 0, optimizer_states(spec), 1);
    model->restore(state);
    return model;
  }

  const Tensors start = random_tensors({"frozen", "trained", "statistic"}, 0, 0.1);
};

TEST_P(GlobalModelTest, EachOptimizerFollowsItsFormulaAcrossSavingAndRestoring) {
  const std::vector<ServerSpec> specs{
      {.lr = 0.7, .momentum = 0.9},
      {.optimizer = "adam", .lr = 0.1},
      {.optimizer = "adam", .lr = 0.1, .beta1 = 0.5, .beta2 = 0.999, .v0 = 0, .bias_correction = true},
      {.optimizer = "yogi", .lr = 0.1, .beta2 = 0.7, .v0 = 1e-4},
      {.optimizer = "adagrad", .lr = 0.1, .beta1 = 0, .tau = 0.01, .v0 = 1e-4}};
  for (const ServerSpec& spec : specs) {
    SCOPED_TRACE(spec.optimizer);
    ModelState state{start, {}};
    Weights expected = to_weights(start);
    std::vector<Formula> formulas(kSize, Formula{spec});
    for (int step = 1; step <= 5; ++step) {
      const Tensors direction = random_tensors({"trained", "statistic"}, step, 0.01);
      const auto model = model_for(spec, state);
      model->step_along(direction, server_rule(spec, step), 7);
      state = model->save();
      const Weights d = to_weights(direction);
      for (int i = 0; i < kSize; ++i) {
        expected["trained"][i] += formulas[i].change(d.at("trained")[i]);
        expected["statistic"][i] += d.at("statistic")[i];
      }
    }
    const Weights found = to_weights(state.weights);
    EXPECT_LT(relative_error(found.at("trained"), expected["trained"]), 1e-6);
    EXPECT_LT(relative_error(found.at("statistic"), expected["statistic"]), 1e-6);
    EXPECT_EQ(found.at("frozen"), expected["frozen"]);
  }
}

TEST_P(GlobalModelTest, NoiseReachesWhatCanChangeOnceAndNothingElse) {
  const auto model = model_for({}, {start, {}});
  model->start_sum([](std::span<float> noise) { std::ranges::fill(noise, 2.0F); });
  // Looking at an update must not lose the pending sum.
  EXPECT_EQ(to_weights(model->isolate([] {})).at("trained"), std::vector<double>(kSize));
  model->step({}, 4);
  model->step({}, 4);

  Tensors expected = start;
  for (const char* name : {"trained", "statistic"}) {
    for (float& value : expected.floats(expected.at(name))) value += 0.5F;
  }
  const std::vector<float> with_padding = one_of_each_role().pack(expected, WeightLayout::Part::All);
  std::vector<float> found(with_padding.size());
  device->download(std::as_writable_bytes(std::span(found)), model->weights());
  EXPECT_EQ(found, with_padding);
}

TEST_P(GlobalModelTest, EachTestClientIsScoredOnItsOwnExamples) {
  // One client is larger than any pretend one, and one has no examples.
  const std::vector<int> sizes{3, 1100, 0, 1, 50};
  Trial trial({{4}, {linear_layer("fc", 3)}}, {1}, 1154);
  std::vector<int32_t> owners;
  for (int client = 0; client < std::ssize(sizes); ++client) {
    owners.insert(owners.end(), sizes[client], client);
  }
  RandomStream(Trial::key_of(0)).shuffle(std::span(owners));
  trial.dataset.test_clients = Clients(owners, 5);

  const Weights weights = to_weights(trial.start);
  std::map<int, double> accuracies;
  for (int example = 0; example < std::ssize(owners); ++example) {
    const std::vector<double> logits = trial.reference_logits(trial.dataset.test, example, weights, {});
    const bool right =
        std::ranges::max_element(logits) - logits.begin() == trial.dataset.test.labels[example];
    accuracies[owners[example]] += (right ? 1.0 : 0.0) / sizes[owners[example]];
  }
  std::vector<double> sorted;
  sorted.reserve(accuracies.size());
  for (const auto& [client, accuracy] : accuracies) sorted.push_back(accuracy);
  std::ranges::sort(sorted);

  const Score score = score_weights(*device, trial.graph, trial.dataset, trial.start);
  EXPECT_EQ(score.count, 1154);
  ASSERT_TRUE(score.spread);
  EXPECT_EQ(score.spread->clients, 4);
  EXPECT_NEAR(score.spread->min, sorted[0], 1e-12);
  EXPECT_NEAR(score.spread->median, (sorted[1] + sorted[2]) / 2, 1e-12);
  EXPECT_NEAR(score.spread->max, sorted[3], 1e-12);
}

INSTANTIATE_TEST_SUITE_P(Main, GlobalModelTest, ::testing::ValuesIn(main_backends()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace covey::testing
