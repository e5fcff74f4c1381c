#include "engine/cuda/tiny_problems.h"

#include <array>

#include "base/random.h"
#include "data/synthetic.h"
#include "model/builtin/layers.h"
#include "model/initializer.h"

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

}  // namespace covey::cuda
