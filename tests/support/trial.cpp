#include "support/trial.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/random.h"
#include "model/initializer.h"

namespace covey::testing {
namespace {

constexpr RandomKey kKey{7, 11};

Examples random_examples(const Shape& shape, int classes, int count, RandomKey key) {
  RandomStream random(key);
  std::vector<float> values(element_count(shape, count));
  for (float& value : values) value = static_cast<float>(std::round(random.normal() * 128) / 128);
  const auto bytes = std::as_bytes(std::span(values));
  Examples examples{false, element_count(shape, sizeof(float)), std::vector(bytes.begin(), bytes.end()), {}};
  for (int i = 0; i < count; ++i) examples.labels.push_back(static_cast<int32_t>(random.below(classes)));
  return examples;
}

}  // namespace

Trial::Trial(Network layers, const std::vector<int>& sizes, int test_examples)
    : network(std::move(layers)),
      graph(network.graph()),
      start(initial_weights(graph, Initializer::PyTorch, kKey)) {
  // Inputs and weights are exact in TF32, so its rounding cannot change which of a first layer's outputs
  // is largest or positive. A gradient jumps at such a change, and could not be compared.
  for (const TensorInfo& tensor : start.entries()) {
    for (float& weight : start.floats(tensor)) {
      weight = std::bit_cast<float>(std::bit_cast<uint32_t>(weight) & 0xffffe000U);
    }
  }
  std::vector<int32_t> owners;
  for (int client = 0; client < std::ssize(sizes); ++client) {
    owners.insert(owners.end(), sizes[client], client);
  }
  RandomStream(kKey).shuffle(std::span(owners));
  dataset.shape = network.input;
  dataset.classes = graph.value(graph.output()).width();
  dataset.train =
      random_examples(dataset.shape, dataset.classes, static_cast<int>(owners.size()), derive(kKey, "train"));
  dataset.test = random_examples(dataset.shape, dataset.classes, test_examples, derive(kKey, "test"));
  dataset.clients = Clients(owners, static_cast<int>(sizes.size()));
  for (int channel = 0; channel < dataset.shape[0]; ++channel) {
    dataset.mean.push_back(0.125F * static_cast<float>(channel % 3));
    dataset.deviation.push_back(static_cast<float>(1 + channel % 2));
  }
}

RandomKey Trial::key_of(int client) {
  return derive(kKey, client);
}

std::unique_ptr<NativeTrainer> Trial::trainer(Device& device, EngineOptions options) const {
  options.cohort = dataset.clients.count();
  auto result = std::make_unique<NativeTrainer>(device, graph, dataset, options);
  result->model().restore({start, {}});
  return result;
}

std::vector<TrainedClient> Trial::train(NativeTrainer& trainer, const LocalSpec& local) const {
  RoundRequest request{{}, local, 0, {local.prox}};
  for (int client = 0; client < dataset.clients.count(); ++client) {
    request.tasks.push_back({client, key_of(client)});
  }
  std::vector<TrainedClient> clients(request.tasks.size());
  trainer.train(request, [&](Updates& updates) {
    std::vector<UpdateFactor> factors;
    for (const ClientReport& report : updates.reports()) {
      const int index = static_cast<int>(factors.size());
      const bool sound = report.fault.empty();
      clients[report.client] = {report, sound ? to_weights(updates.fetch(index)) : Weights(),
                                sound && index == 0 ? updates.norm(index) : 0};
      factors.push_back({sound ? static_cast<float>(report.examples) : 0});
    }
    updates.add_to_sum(factors);
  });
  return clients;
}

std::vector<double> Trial::reference_logits(const Examples& examples, int index, const Weights& weights,
                                            const Draws& draws) const {
  const int64_t count = element_count(dataset.shape);
  const int64_t channels = dataset.shape[0];
  const int64_t pixels = count / channels;
  std::vector<float> stored(count);
  std::memcpy(stored.data(), &examples.values[index * examples.example_bytes], examples.example_bytes);
  Activation input{dataset.shape, {}};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t channel = i / pixels;
    input.values.push_back((double{stored[i % pixels * channels + channel]} - dataset.mean[channel]) /
                           dataset.deviation[channel]);
  }
  return network.logits(input, weights, draws);
}

double Trial::reference_loss(int client, int first, int rows, int step, const Weights& weights) const {
  double sum = 0;
  for (int row = 0; row < rows; ++row) {
    const int example = dataset.clients.examples(client)[first + row];
    const Draws draws{true, derive(key_of(client), "dropout"), step, row};
    sum += cross_entropy(reference_logits(dataset.train, example, weights, draws),
                         dataset.train.labels[example]);
  }
  return sum / rows;
}

double Trial::reference_gradient(int client, int first, int rows, int step, Weights& weights,
                                 double& weight) const {
  constexpr double kNudge = 1e-6;
  const double original = weight;
  weight = original + kNudge;
  const double above = reference_loss(client, first, rows, step, weights);
  weight = original - kNudge;
  const double below = reference_loss(client, first, rows, step, weights);
  weight = original;
  return (above - below) / (2 * kNudge);
}

Weights to_weights(const Tensors& tensors) {
  Weights weights;
  for (const TensorInfo& tensor : tensors.entries()) {
    weights[tensor.name].assign(tensors.floats(tensor).begin(), tensors.floats(tensor).end());
  }
  return weights;
}

double relative_error(const std::vector<double>& found, const std::vector<double>& expected) {
  if (found.size() != expected.size()) return HUGE_VAL;
  double error = 0;
  for (size_t i = 0; i < found.size(); ++i) error += (found[i] - expected[i]) * (found[i] - expected[i]);
  const double ratio =
      std::sqrt(error / std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0));
  return std::isnan(ratio) ? HUGE_VAL : ratio;
}

}  // namespace covey::testing
