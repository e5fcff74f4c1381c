#include "engine/cuda/tiny_problems.h"

#include <array>

#include "base/random.h"
#include "data/synthetic.h"
#include "model/builtin/layers.h"
#include "model/initializer.h"
#include "model/instructions/examples.h"
#include "model/losses.h"

namespace covey::cuda {
namespace {

constexpr int kClasses = 3;
constexpr RandomKey kKey{1, 2};

TinyProblem tiny_problem(Graph graph) {
  constexpr std::array<int32_t, 5> kOwners{0, 1, 0, 0, 0};
  Dataset dataset;
  dataset.shape = graph.value(Graph::kInput).shape;
  dataset.classes = kClasses;
  dataset.train = synthesize(dataset.shape, kClasses, kOwners.size(), kKey, derive(kKey, "train"));
  dataset.test = synthesize(dataset.shape, kClasses, 2, kKey, derive(kKey, "test"));
  dataset.target_width = 1;
  for (Examples* examples : {&dataset.train, &dataset.test}) {
    examples->targets.assign(examples->labels.begin(), examples->labels.end());
  }
  dataset.clients = Clients(kOwners, 2);
  dataset.mean = {0.1F, 0.2F, 0.3F};
  dataset.deviation = {0.3F, 0.2F, 0.4F};
  Tensors start = initial_weights(graph, Initializer::PyTorch, kKey);
  return {std::move(graph), std::move(dataset), std::move(start)};
}

}  // namespace

TinyProblem narrow_problem() {
  Graph graph({3, 7, 7});
  ValueId x = max_pool2d(graph, relu(graph, conv2d(graph, Graph::kInput, "conv1", {8, 3, 3, 1, 1})), 2);
  x = conv2d(graph, x, "conv2", {15, 3, 3, 1, 1});
  x = relu(graph, linear(graph, flatten(graph, dropout(graph, x, 0.25F)), "fc1", 12));
  linear(graph, dropout(graph, x, 0.25F), "fc2", kClasses);
  return tiny_problem(std::move(graph));
}

TinyProblem dense_problem() {
  Graph graph({3, 2, 2});
  linear(graph, flatten(graph, Graph::kInput), "fc", kClasses);
  return tiny_problem(std::move(graph));
}

TinyProblem wide_problem() {
  Graph graph({3, 5, 7});
  ValueId x = relu(graph, conv2d(graph, Graph::kInput, "conv1", {64, 3, 3, 1, 1}));
  x = relu(graph, conv2d(graph, x, "conv2", {32, 1, 5, 0, 2}));
  x = max_pool2d(graph, relu(graph, conv2d(graph, x, "conv3", {32, 3, 3, 1, 1})), 2);
  linear(graph, flatten(graph, dropout(graph, x, 0.25F)), "fc", kClasses);
  return tiny_problem(std::move(graph));
}

TinyProblem residual_problem() {
  Graph graph({3, 7, 7});
  const auto normed = [&](ValueId x, const std::string& name, int kernel, int stride) {
    return group_norm(
        graph, conv2d(graph, x, "conv" + name, {8, kernel, kernel, kernel / 2, kernel / 2, stride, 1, true}),
        "norm" + name, 2);
  };
  const ValueId x = max_pool(graph, relu(graph, normed(Graph::kInput, "1", 1, 1)), {3, 1, 2}, {3, 1, 2});
  const ValueId y = normed(x, "2", 3, 2);
  linear(graph, flatten(graph, relu(graph, add(graph, y, normed(x, "3", 1, 2)))), "fc", kClasses);
  return tiny_problem(std::move(graph));
}

TinyProblem varied_problem() {
  using Start = Parameter::Start;
  Graph graph({3, 7, 7});
  const auto parameter = [&](const std::string& name, const Shape& shape, Start start, Parameter::Role role) {
    return graph.add_parameter({.name = name, .shape = shape, .role = role, .start = start, .fan_in = 1});
  };
  const ValueId image = standardize(graph, crop(graph, {6, 6, true, 1, true, 0.5F}));
  ValueId x = conv2d(graph, conv2d(graph, image, "conv1", {4, 1, 1}), "conv2", {4, 3, 3, 1, 1, 2, 1, true});
  x = batch_norm(graph, reshape(graph, x, {1, 4, 3, 3}),
                 {.epsilon = 1e-5F,
                  .running_mean = parameter("mean", {4}, Start::Zeros, Parameter::Role::Frozen),
                  .running_variance = parameter("variance", {4}, Start::Ones, Parameter::Role::Frozen),
                  .momentum = 0.1F});
  x = group_norm(graph, reshape(graph, x, {4, 3, 3}), "norm", 2);
  x = conv2d(graph, apply(graph, x, {Curve::Kind::Silu}), "conv3", {4, 3, 3, 1, 1, 1, 4});
  x = average_pool(graph, multiply(graph, x, softmax(graph, sum(graph, x, {1, 2}, true), 0, false)), {2}, {2},
                   {});
  const ValueId indices =
      apply(graph, slice(graph, flatten(graph, Graph::kInput), 0, 0, 2), {Curve::Kind::Affine, 0, 1});
  const ValueId entries =
      embedding(graph, indices, parameter("table", {2, 4}, Start::Weight, Parameter::Role::Trained), -1);
  x = concatenate(graph, {flatten(graph, x), flatten(graph, entries)}, 0);
  graph.finish(linear(graph, x, "fc", 1), Loss::SquaredError);
  return tiny_problem(std::move(graph));
}

TinyProblem sequence_problem() {
  constexpr int64_t kPositions = 3;
  constexpr int64_t kWidth = 16;
  Graph graph({3, 7, 7});
  const auto weights = [&](const std::string& name, const Shape& shape) {
    return graph.add_parameter(
        {.name = name, .shape = shape, .start = Parameter::Start::Weight, .fan_in = 8});
  };
  ValueId x = slice(graph, reshape(graph, Graph::kInput, {kPositions, 49}), 1, 0, 4);
  x = add(graph, x, draw(graph, {kPositions, 4}, true), 0.1F);
  for (const Cell cell : {Cell::Gru, Cell::Lstm}) {
    const bool is_lstm = cell == Cell::Lstm;
    const std::string name = is_lstm ? "lstm" : "gru";
    const int64_t hidden = is_lstm ? kWidth / 2 : 3;
    const int64_t gates = (is_lstm ? 4 : 3) * hidden;
    const RecurrentLayer layer{cell,
                               {weights(name + ".input", {gates, graph.value(x).shape[1]})},
                               {weights(name + ".state", {gates, hidden}), weights(name + ".bias", {gates})},
                               is_lstm};
    x = recur(graph, x, filled(graph, {is_lstm ? kWidth : hidden}, 0.5F), layer);
  }
  x = add(graph, x, multiply(graph, x, dropout(graph, apply(graph, x, {Curve::Kind::Tanh}), 0.25F)), 0.5F);
  const ValueId head = reshape(graph, x, {1, kPositions, kWidth});
  x = attend(graph, head, head, head, {2, true, 0.25F, constant(graph, {1, 1, kPositions}, {1, 0, 1}), true});
  x = contract(graph, permute(graph, x, {1, 0, 2}), cumulative_sum(graph, head, 1), {2});
  x = pair(graph, Pairing::Divide, reshape(graph, x, {kPositions, kClasses}), filled(graph, {1, 1}, 0.5F));
  const ValueId label = fetch(graph, Fetch::kClass, {1});
  x = add(graph, x, take(graph, x, 0, expand(graph, reshape(graph, label, {1, 1}), {1, kClasses})));
  const LabelRules rules{graph.add_constant({kClasses}, {1, 2, 3}), 0.1F};
  graph.finish(x, mean_of_tallies(graph, label_loss(graph, x, expand(graph, label, {kPositions}), rules)));
  return tiny_problem(std::move(graph));
}

}  // namespace covey::cuda
