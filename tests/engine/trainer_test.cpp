// Whole rounds on every back end: several ragged steps, waves, faulty clients and the server's step.
#include <cstring>
#include <numeric>

#include "engine/cpu/cpu_device.h"
#include "support/errors.h"
#include "support/trial.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

const LocalSpec kEverything{
    .epochs = 2, .batch = 3, .shuffle = false, .lr = 0.05, .momentum = 0.7, .weight_decay = 0.1, .prox = 0.5};

// Smooth, so that rounding cannot flip a ReLU.
Trial small_trial(const std::vector<int>& sizes = {7, 1, 3, 4}) {
  return {{{2, 3, 2},
           {conv_layer("conv", {2, 2, 2, 1, 0}), dropout_layer(0.2F), flatten_layer(), linear_layer("a", 4),
            linear_layer("b", 3)}},
          sizes};
}

// By central differences, with the pull and any offset, and then clipped.
Weights reference_gradients(const Trial& trial, int client, int first, int step, Weights& weights,
                            const LocalSpec& local, const Weights& offset) {
  const Weights start = to_weights(trial.start);
  const int rows = std::min(local.batch, trial.dataset.clients.size(client) - first);
  Weights gradients;
  double squares = 0;
  for (auto& [name, values] : weights) {
    for (size_t i = 0; i < values.size(); ++i) {
      gradients[name].push_back(trial.reference_gradient(client, first, rows, step, weights, values[i]) +
                                local.prox * (values[i] - start.at(name)[i]) +
                                (offset.empty() ? 0 : offset.at(name)[i]));
      squares += std::pow(gradients[name][i], 2);
    }
  }
  const double scale = local.clip == 0 ? 1 : std::min(1.0, local.clip / (std::sqrt(squares) + 1e-6));
  for (auto& [name, values] : gradients) {
    for (double& value : values) value *= scale;
  }
  return gradients;
}

// SGD and Adam as PyTorch's manual states them, for one weight.
struct ReferenceOptimizer {
  double mean = 0;
  double variance = 0;

  double change(const LocalSpec& local, int step, double gradient) {
    if (local.optimizer == "sgd") {
      mean = local.momentum * mean + gradient;
      return -local.lr * mean;
    }
    mean = local.beta1 * mean + (1 - local.beta1) * gradient;
    variance = local.beta2 * variance + (1 - local.beta2) * gradient * gradient;
    return -local.lr * mean / (1 - std::pow(local.beta1, step + 1)) /
           (std::sqrt(variance / (1 - std::pow(local.beta2, step + 1))) + local.eps);
  }
};

Weights reference_update(const Trial& trial, int client, const LocalSpec& local, const Weights& offset = {}) {
  const Weights start = to_weights(trial.start);
  Weights weights = start;
  std::map<const double*, ReferenceOptimizer> optimizers;
  int step = 0;
  for (int epoch = 0; epoch < local.epochs; ++epoch) {
    for (int first = 0; first < trial.dataset.clients.size(client); first += local.batch, ++step) {
      const Weights gradients = reference_gradients(trial, client, first, step, weights, local, offset);
      for (auto& [name, values] : weights) {
        for (size_t i = 0; i < values.size(); ++i) {
          values[i] += optimizers[&values[i]].change(local, step,
                                                     gradients.at(name)[i] + local.weight_decay * values[i]);
        }
      }
    }
  }
  for (auto& [name, values] : weights) {
    std::ranges::transform(values, start.at(name), values.begin(), std::minus());
  }
  return weights;
}

// The change in the global weights after one round with every client's factor its size.
Weights global_change(const Trial& trial, NativeTrainer& trainer, const LocalSpec& local) {
  trial.train(trainer, local);
  trainer.model().step({}, 1);
  Weights change = to_weights(trainer.model().save().weights);
  const Weights start = to_weights(trial.start);
  for (auto& [name, values] : change) {
    std::ranges::transform(values, start.at(name), values.begin(), std::minus());
  }
  return change;
}

Weights reference_change(const Trial& trial, const std::vector<int>& clients, const LocalSpec& local) {
  Weights sum;
  for (const int client : clients) {
    for (const auto& [name, values] : reference_update(trial, client, local)) {
      sum[name].resize(values.size());
      for (size_t i = 0; i < values.size(); ++i) {
        sum[name][i] += trial.dataset.clients.size(client) * values[i];
      }
    }
  }
  return sum;
}

void expect_close(const Weights& found, const Weights& expected, double tolerance) {
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, values] : expected) {
    EXPECT_LT(relative_error(found.at(name), values), tolerance) << name;
  }
}

using TrainerTest = BackendTest;

TEST_P(TrainerTest, RaggedClientsFollowSgdWithMomentumDecayAndProx) {
  const Trial trial = small_trial();
  for (const bool factored : {false, true}) {
    const auto clients =
        trial.train(*trial.trainer(*device, {.local = kEverything, .factor_dense = factored}), kEverything);
    for (int client = 0; client < std::ssize(clients); ++client) {
      SCOPED_TRACE(::testing::Message() << "client " << client << ", factored " << factored);
      EXPECT_EQ(clients[client].report.examples, trial.dataset.clients.size(client));
      EXPECT_EQ(clients[client].report.train.count, 2 * trial.dataset.clients.size(client));
      expect_close(clients[client].update, reference_update(trial, client, kEverything), tolerance());
    }
    double squares = 0;
    for (const auto& [name, values] : reference_update(trial, 0, kEverything)) {
      squares = std::inner_product(values.begin(), values.end(), values.begin(), squares);
    }
    EXPECT_NEAR(clients[0].norm / std::sqrt(squares), 1, tolerance());
  }
}

TEST_P(TrainerTest, WavesOfAnySizeGiveTheWeightedSum) {
  const Trial trial = small_trial();
  const Weights expected = reference_change(trial, {0, 1, 2, 3}, kEverything);
  for (const bool factored : {false, true}) {
    for (const int parallel : {1, 3, 4}) {
      const auto trainer =
          trial.trainer(*device, {.local = kEverything, .parallel = parallel, .factor_dense = factored});
      expect_close(global_change(trial, *trainer, kEverything), expected, tolerance());
    }
  }
}

TEST_P(TrainerTest, TapsThatOnlyMeetPaddingStillDecay) {
  const Trial trial{
      {{2, 1, 1}, {conv_layer("conv", {2, 3, 3, 1, 1}), flatten_layer(), linear_layer("head", 3)}}, {5, 2}};
  for (const double decay : {0.0, 0.1}) {
    LocalSpec local = kEverything;
    local.weight_decay = decay;
    const Weights expected = reference_change(trial, {0, 1}, local);
    for (const bool factored : {false, true}) {
      const auto trainer = trial.trainer(*device, {.local = local, .factor_dense = factored});
      expect_close(global_change(trial, *trainer, local), expected, tolerance());
    }
  }
}

TEST_P(TrainerTest, TrimmedTapsFollowAdamAndClipping) {
  const Trial trial{
      {{2, 1, 2}, {conv_layer("conv", {2, 3, 3, 1, 1}), flatten_layer(), linear_layer("head", 3)}}, {5, 2}};
  LocalSpec clipped = kEverything;
  clipped.clip = 0.1;
  // With a small eps, Adam would magnify the rounding of gradients near zero.
  const LocalSpec adam{
      .epochs = 2, .batch = 3, .shuffle = false, .lr = 0.05, .optimizer = "adam", .eps = 0.1};
  for (LocalSpec local : {clipped, adam}) {
    for (const double decay : {0.0, 0.1}) {
      SCOPED_TRACE(::testing::Message() << local.optimizer << ", decay " << decay);
      local.weight_decay = decay;
      // One client after the other, so that the second meets whatever the first left.
      const auto trainer = trial.trainer(*device, {.local = local, .parallel = 1});
      expect_close(global_change(trial, *trainer, local), reference_change(trial, {0, 1}, local),
                   tolerance());
    }
  }
}

TEST_P(TrainerTest, ConvolutionsThatShareWeightsMayUseDifferentTaps) {
  // The second sees one pixel, and is the first to write the gradient.
  const Layer shared = sliding_conv_layer("shared", 2, {3, 1}, {3, 1});
  const Trial trial{
      {{2, 2, 2},
       {shared, conv_layer("shrink", {2, 2, 2}), shared, flatten_layer(), linear_layer("head", 3)}},
      {5, 2}};
  ASSERT_EQ(trial.graph.parameters().size(), 6);
  for (const double decay : {0.0, 0.1}) {
    LocalSpec local = kEverything;
    local.weight_decay = decay;
    expect_close(global_change(trial, *trial.trainer(*device, {.local = local}), local),
                 reference_change(trial, {0, 1}, local), tolerance());
  }
}

TEST_P(TrainerTest, ARateMayChangeBetweenRounds) {
  const Trial trial = small_trial();
  const auto trainer = trial.trainer(*device, {.local = kEverything, .factor_dense = true});
  trial.train(*trainer, kEverything);
  LocalSpec slower = kEverything;
  slower.lr /= 3;
  expect_close(trial.train(*trainer, slower)[0].update, reference_update(trial, 0, slower), tolerance());
}

TEST_P(TrainerTest, ADivergedClientLeavesNoTraceInTheSum) {
  Trial trial = small_trial();
  const float huge = 3e38F;
  const int example = trial.dataset.clients.examples(2)[0];
  for (int64_t at = 0; at < trial.dataset.train.example_bytes; at += sizeof huge) {
    std::memcpy(&trial.dataset.train.values[example * trial.dataset.train.example_bytes + at], &huge,
                sizeof huge);
  }
  for (const bool factored : {false, true}) {
    const auto trainer = trial.trainer(*device, {.local = kEverything, .factor_dense = factored});
    expect_close(global_change(trial, *trainer, kEverything), reference_change(trial, {0, 1, 3}, kEverything),
                 tolerance());
  }
}

TEST_P(TrainerTest, RerunsGiveTheSameBytes) {
  const Trial trial = small_trial({90, 1, 33, 4, 70});
  const LocalSpec local{.batch = 40};
  const Weights first = global_change(trial, *trial.trainer(*device, {.local = local}), local);
  EXPECT_EQ(global_change(trial, *trial.trainer(*device, {.local = local}), local), first);
}

TEST_P(TrainerTest, ShufflingAndDropoutDrawAlikeOnEveryDevice) {
  const Trial trial = small_trial({300, 2});
  const LocalSpec local{.batch = 1, .lr = 0.001};
  LocalSpec unshuffled = local;
  unshuffled.shuffle = false;
  const auto cpu = cpu::open_device();
  const Weights expected = global_change(trial, *trial.trainer(*cpu, {.local = local}), local);
  expect_close(global_change(trial, *trial.trainer(*device, {.local = local}), local), expected, tolerance());
  const Weights in_order = global_change(trial, *trial.trainer(*cpu, {.local = unshuffled}), unshuffled);
  EXPECT_GT(relative_error(in_order.at("b.weight"), expected.at("b.weight")), 0.01);
}

TEST_P(TrainerTest, AnOffsetJoinsEveryGradientBeforeTheClip) {
  const Trial trial = small_trial({7, 1});
  LocalSpec clipped = kEverything;
  clipped.clip = 0.3;
  for (const LocalSpec& local : {kEverything, clipped}) {
    const auto trainer = trial.trainer(
        *device, {.local = local, .factor_dense = true, .rule = {.offset = {{VectorTerm::Of::Start}}}});
    const auto clients = trial.train(*trainer, local);
    for (int client = 0; client < std::ssize(clients); ++client)
      expect_close(clients[client].update, reference_update(trial, client, local, to_weights(trial.start)),
                   tolerance());
  }
}

TEST_P(TrainerTest, ServerMomentumSurvivesSavingAndRestoring) {
  const Trial trial = small_trial();
  const ServerRule rule{0.5F, 0.9F};
  const auto first = trial.trainer(*device, {.local = kEverything, .optimizer_states = {{"velocity"}}});
  trial.train(*first, kEverything);
  first->model().step(rule, 10);

  // With nothing in the sum, a second step moves by the velocity alone.
  const auto second = trial.trainer(*device, {.local = kEverything, .optimizer_states = {{"velocity"}}});
  second->model().restore(first->model().save());
  second->model().step(rule, 1);
  Weights found = to_weights(second->model().save().weights);
  const Weights start = to_weights(trial.start);
  for (auto& [name, values] : found) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = (values[i] - start.at(name)[i]) / (0.5 * 0.1 * (1 + 0.9));
    }
  }
  expect_close(found, reference_change(trial, {0, 1, 2, 3}, kEverything), tolerance());
}

TEST_P(TrainerTest, TooManyRowsForOneClientAreRefused) {
  EXPECT_THAT(refusal([&] { small_trial().trainer(*device, {.local = {.epochs = 1 << 30}}); }),
              HasSubstr("local.epochs"));
}

INSTANTIATE_TEST_SUITE_P(Main, TrainerTest, ::testing::ValuesIn(main_backends()),
                         ::testing::PrintToStringParamName());

TEST(CpuThreads, SharingOneClientsKernelsDoesNotChangeItsBytes) {
  const Trial trial({{8, 20, 20},
                     {conv_layer("conv", {24, 3, 3, 1, 1}), relu_layer(), pool_layer(2), dropout_layer(0.3F),
                      flatten_layer(), linear_layer("a", 70), linear_layer("b", 3)}},
                    {40});
  const LocalSpec local{.batch = 16};
  const auto cpu = cpu::open_device();
  EXPECT_EQ(global_change(trial, *trial.trainer(*cpu, {.local = local, .parallel = 1}), local),
            global_change(trial, *trial.trainer(*cpu, {.local = local, .parallel = 8}), local));
}

}  // namespace
}  // namespace covey::testing
