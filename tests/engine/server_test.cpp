// The server's rounds on the native engine: privacy's clip and noise, and clients that send garbage.
#include "federation/round.h"

#include <algorithm>
#include <numeric>

#include "base/random.h"
#include "data/synthetic.h"
#include "engine/cpu/cpu_device.h"
#include "support/errors.h"
#include "support/trial.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

constexpr SecretKey kKey{1, 2, 3};

std::vector<double> flattened(const Weights& weights) {
  std::vector<double> all;
  for (const auto& [name, values] : weights) all.insert(all.end(), values.begin(), values.end());
  return all;
}

std::vector<double> minus(std::vector<double> a, const std::vector<double>& b) {
  std::ranges::transform(a, b, a.begin(), std::minus());
  return a;
}

double norm_of(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

Job private_job(double clip) {
  Job job;
  job.rounds = 1;
  job.local = {.batch = 2, .shuffle = false, .lr = 0.05};
  job.server.weight_by_examples = false;
  job.privacy = {.clip = clip, .noise_multiplier = 1};
  return job;
}

// With the same key every time, so that the noise is the same too.
std::vector<double> change_in_a_round(Device& device, const Trial& trial, const Job& job) {
  const auto trainer = trial.trainer(device, {.local = job.local,
                                              .parallel = 2,
                                              .factor_dense = true,
                                              .wants_norms = job.privacy.has_value(),
                                              .wants_updates = job.server.is_robust()});
  Server server(job, *trainer, {.privacy = job.privacy ? std::optional(PrivateSetup{1, kKey}) : std::nullopt},
                1);
  server.open_round(1);
  RoundRequest request{{}, job.local};
  for (int client = 0; client < trainer->client_count(); ++client) {
    request.tasks.push_back({client, Trial::key_of(client)});
  }
  trainer->train(request, [&](Updates& updates) { server.take(updates); });
  EXPECT_TRUE(server.step());
  return minus(flattened(to_weights(trainer->model().save().weights)), flattened(to_weights(trial.start)));
}

void scale_inputs(Trial& trial, int client, float factor) {
  Examples& train = trial.dataset.train;
  for (const int example : trial.dataset.clients.examples(client)) {
    auto* values = reinterpret_cast<float*>(&train.values[example * train.example_bytes]);
    for (int i = 0; i < trial.dataset.shape[0]; ++i) values[i] *= factor;
  }
}

Trial server_trial() {
  return {{{6}, {linear_layer("a", 5), linear_layer("b", 3)}}, {5, 1, 3}};
}

using ServerTest = BackendTest;

TEST_P(ServerTest, APrivateRoundAddsTheClippedUpdatesToItsNoise) {
  Trial trial = server_trial();
  scale_inputs(trial, 2, 30);
  const LocalSpec local = private_job(1).local;
  std::vector<std::vector<double>> updates;
  for (const TrainedClient& client : trial.train(*trial.trainer(*device, {.local = local}), local)) {
    updates.push_back(flattened(client.update));
  }
  const double clip = 2 * std::max(norm_of(updates[0]), norm_of(updates[1]));
  ASSERT_GT(norm_of(updates[2]), 3 * clip);
  const auto change = [&] { return change_in_a_round(*device, trial, private_job(clip)); };

  // A client whose update is dropped takes no part, so each difference is some clients' whole influence.
  const std::vector<double> with_all = change();
  scale_inputs(trial, 2, NAN);
  const std::vector<double> without_outlier = change();
  scale_inputs(trial, 0, NAN);
  scale_inputs(trial, 1, NAN);
  const std::vector<double> noise_alone = change();

  std::vector<double> clipped;
  std::vector<double> unclipped;
  for (size_t i = 0; i < with_all.size(); ++i) {
    clipped.push_back(updates[2][i] * clip / norm_of(updates[2]) / 3);
    unclipped.push_back((updates[0][i] + updates[1][i]) / 3);
  }
  EXPECT_LT(norm_of(minus(with_all, without_outlier)), clip / 3 * (1 + tolerance()));
  EXPECT_LT(relative_error(minus(with_all, without_outlier), clipped), tolerance());
  EXPECT_LT(relative_error(minus(without_outlier, noise_alone), unclipped), tolerance());
  EXPECT_GT(norm_of(noise_alone), clip);
}

TEST_P(ServerTest, AMedianIsTakenAcrossWaves) {
  const Trial trial = server_trial();
  Job job;
  job.local = private_job(1).local;
  job.server = {.weight_by_examples = false, .aggregate = "median"};
  const auto clients = trial.train(*trial.trainer(*device, {.local = job.local}), job.local);
  std::vector<double> expected = flattened(clients[0].update);
  const std::vector<double> second = flattened(clients[1].update);
  const std::vector<double> third = flattened(clients[2].update);
  for (size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::clamp(expected[i], std::min(second[i], third[i]), std::max(second[i], third[i]));
  }
  EXPECT_LT(relative_error(change_in_a_round(*device, trial, job), expected), tolerance());
}

INSTANTIATE_TEST_SUITE_P(Main, ServerTest, ::testing::ValuesIn(main_backends()),
                         ::testing::PrintToStringParamName());

// Every fifth client sends large random numbers in place of its update.
class Vandalised final : public Trainer, Updates {
 public:
  explicit Vandalised(Trainer& honest) : honest_(honest) {}

  int client_count() const override { return honest_.client_count(); }
  std::string client_name(int client) const override { return honest_.client_name(client); }
  GlobalModel& model() override { return honest_.model(); }
  Evaluation evaluate() override { return honest_.evaluate(); }
  std::vector<DeviceUsage> usage() override { return honest_.usage(); }

  void train(const RoundRequest& request, const std::function<void(Updates&)>& take) override {
    // The sum stays on the device, so their part of it goes in first. The weighting must be uniform.
    const auto vandals = std::ranges::count_if(request.tasks, is_vandal, &ClientTask::client);
    model().start_sum([&](std::span<float> sum) { fill_with_garbage(sum, std::sqrt(vandals)); });
    honest_.train(request, [&](Updates& updates) {
      wave_ = &updates;
      take(*this);
    });
  }

 private:
  static bool is_vandal(int client) { return client % 5 == 0; }

  void fill_with_garbage(std::span<float> values, double scale) {
    for (float& value : values) value = static_cast<float>(100 * scale * random_.normal());
  }

  std::span<const ClientReport> reports() const override { return wave_->reports(); }

  void add_to_sum(std::span<const UpdateFactor> factors) override {
    std::vector<UpdateFactor> honest(factors.begin(), factors.end());
    for (size_t index = 0; index < honest.size(); ++index) {
      if (is_vandal(reports()[index].client)) honest[index] = {};
    }
    wave_->add_to_sum(honest);
  }

  void add_to_side_sum(int side, std::span<const UpdateFactor> factors) override {
    wave_->add_to_side_sum(side, factors);
  }
  Tensors fetch(int index) override {
    Tensors update = wave_->fetch(index);
    if (!is_vandal(reports()[index].client)) return update;
    for (const TensorInfo& tensor : update.entries()) fill_with_garbage(update.floats(tensor), 1);
    return update;
  }

  Trainer& honest_;
  Updates* wave_ = nullptr;
  RandomStream random_{Trial::key_of(0)};
};

double accuracy_among_vandals(const std::string& aggregate) {
  constexpr int kClasses = 5;
  Trial trial({{20}, {linear_layer("fc", kClasses)}}, std::vector<int>(10, 20));
  const RandomKey key = Trial::key_of(1);
  trial.dataset.train = synthesize({20}, kClasses, 200, key, derive(key, "train"));
  trial.dataset.test = synthesize({20}, kClasses, 200, key, derive(key, "test"));
  trial.dataset.mean.assign(20, 0.5F);
  trial.dataset.deviation.assign(20, 0.25F);
  Job job;
  job.local = {.batch = 10};
  job.server = {.weight_by_examples = false, .aggregate = aggregate, .trim = 0.2};
  const auto device = cpu::open_device();
  const auto honest = trial.trainer(*device, {.local = job.local, .parallel = 1, .wants_updates = true});
  Vandalised trainer(*honest);
  Server server(job, trainer, {}, 1);
  for (int number = 1; number <= 15; ++number) {
    Round round(job, trainer, server, number);
    trainer.train_together(std::array{round.assignment()});
    round.finish();
  }
  return trainer.evaluate().test.value().accuracy();
}

TEST(Garbage, FromAFifthOfClientsRuinsTheMeanButNotTheRobustRules) {
  EXPECT_LT(accuracy_among_vandals("mean"), 0.4);
  for (const char* rule : {"median", "trimmed_mean", "geometric_median"}) {
    EXPECT_GT(accuracy_among_vandals(rule), 0.9) << rule;
  }
}

TEST(PrivateModels, MayNotKeepStatistics) {
  Trial trial = server_trial();
  trial.graph.add_parameter({.name = "bn.running_mean",
                             .shape = {2},

                             .role = Parameter::Role::Statistic});
  const auto device = cpu::open_device();
  NativeTrainer trainer(*device, trial.graph, trial.dataset, {});
  const std::string message = refusal([&] { set_up_privacy(private_job(1), trainer); });
  EXPECT_THAT(message, HasSubstr("'bn.running_mean'"));
  EXPECT_THAT(message, HasSubstr("GroupNorm"));
}

}  // namespace
}  // namespace covey::testing
