#include "model/builtins.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/ops.h"

namespace covey {
namespace {

void logistic(Graph& graph, int classes) {
  linear(graph, flatten(graph, Graph::kInput), "fc", classes);
}

void mlp(Graph& graph, int classes) {
  ValueId x = flatten(graph, Graph::kInput);
  x = relu(graph, linear(graph, x, "fc1", 200));
  x = relu(graph, linear(graph, x, "fc2", 200));
  linear(graph, x, "fc3", classes);
}

void fedavg_cnn(Graph& graph, int classes) {
  ValueId x = Graph::kInput;
  x = max_pool2d(graph, relu(graph, conv2d(graph, x, "conv1", {32, 5, 5, 2, 2})), 2);
  x = max_pool2d(graph, relu(graph, conv2d(graph, x, "conv2", {64, 5, 5, 2, 2})), 2);
  x = relu(graph, linear(graph, flatten(graph, x), "fc1", 512));
  linear(graph, x, "fc2", classes);
}

void dropout_cnn(Graph& graph, int classes) {
  ValueId x = Graph::kInput;
  x = relu(graph, conv2d(graph, x, "conv1", {32, 3, 3}));
  x = relu(graph, conv2d(graph, x, "conv2", {64, 3, 3}));
  x = dropout(graph, max_pool2d(graph, x, 2), 0.25F);
  x = dropout(graph, relu(graph, linear(graph, flatten(graph, x), "fc1", 128)), 0.5F);
  linear(graph, x, "fc2", classes);
}

struct Builtin {
  std::string_view name;
  void (*build)(Graph&, int classes);
};

constexpr std::array<Builtin, 4> kBuiltins{
    {{"logistic", logistic}, {"mlp", mlp}, {"fedavg-cnn", fedavg_cnn}, {"dropout-cnn", dropout_cnn}}};

}  // namespace

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  names.reserve(kBuiltins.size());
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

Graph build_builtin(const std::string& name, const Shape& input_shape, int classes) {
  const auto* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
  ensure(builtin != kBuiltins.end(), "the job names a built-in model");
  Graph graph(input_shape);
  builtin->build(graph, classes);
  return graph;
}

}  // namespace covey
