#include "model/builtin/builtins.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/builtin/language_models.h"
#include "model/builtin/layers.h"

namespace covey {
namespace {

ValueId logistic(Graph& graph, ValueId x, int outputs) {
  return linear(graph, flatten(graph, x), "fc", outputs);
}

ValueId mlp(Graph& graph, ValueId x, int outputs) {
  x = relu(graph, linear(graph, flatten(graph, x), "fc1", 200));
  x = relu(graph, linear(graph, x, "fc2", 200));
  return linear(graph, x, "fc3", outputs);
}

ValueId fedavg_cnn(Graph& graph, ValueId x, int outputs) {
  x = max_pool2d(graph, relu(graph, conv2d(graph, x, "conv1", {32, 5, 5, 2, 2})), 2);
  x = max_pool2d(graph, relu(graph, conv2d(graph, x, "conv2", {64, 5, 5, 2, 2})), 2);
  x = relu(graph, linear(graph, flatten(graph, x), "fc1", 512));
  return linear(graph, x, "fc2", outputs);
}

ValueId dropout_cnn(Graph& graph, ValueId x, int outputs) {
  x = relu(graph, conv2d(graph, x, "conv1", {32, 3, 3}));
  x = relu(graph, conv2d(graph, x, "conv2", {64, 3, 3}));
  x = dropout(graph, max_pool2d(graph, x, 2), 0.25F);
  x = dropout(graph, relu(graph, linear(graph, flatten(graph, x), "fc1", 128)), 0.5F);
  return linear(graph, x, "fc2", outputs);
}

ValueId normed_conv(Graph& graph, ValueId x, const std::string& conv, const std::string& norm, int channels,
                    int kernel, int stride) {
  x = conv2d(graph, x, conv, {channels, kernel, kernel, kernel / 2, kernel / 2, stride, 1, true});
  return group_norm(graph, x, norm, 2);
}

ValueId residual_block(Graph& graph, ValueId x, const std::string& name, int channels, int stride) {
  ValueId y = relu(graph, normed_conv(graph, x, name + ".conv1", name + ".bn1", channels, 3, stride));
  y = normed_conv(graph, y, name + ".conv2", name + ".bn2", channels, 3, 1);
  if (stride != 1) {
    x = normed_conv(graph, x, name + ".downsample.0", name + ".downsample.1", channels, 1, stride);
  }
  return relu(graph, add(graph, y, x));
}

ValueId resnet18_gn(Graph& graph, ValueId x, int outputs) {
  x = max_pool(graph, relu(graph, normed_conv(graph, x, "conv1", "bn1", 64, 7, 2)), {3, 1, 2}, {3, 1, 2});
  for (int stage = 1; stage <= 4; ++stage) {
    x = residual_block(graph, x, fmt::format("layer{}.0", stage), 32 << stage, stage == 1 ? 1 : 2);
    x = residual_block(graph, x, fmt::format("layer{}.1", stage), 32 << stage, 1);
  }
  return linear(graph, flatten(graph, adaptive_average_pool(graph, x, 1, 1)), "fc", outputs);
}

struct Builtin {
  std::string_view name;
  ValueId (*build)(Graph&, ValueId input, int outputs);
  ValueId (*build_on_tokens)(Graph&, ValueId input, int tokens, int outputs) = nullptr;  // in its place
};

constexpr auto kBuiltins = std::to_array<Builtin>({{"logistic", logistic},
                                                   {"mlp", mlp},
                                                   {"fedavg-cnn", fedavg_cnn},
                                                   {"dropout-cnn", dropout_cnn},
                                                   {"resnet18-gn", resnet18_gn},
                                                   {"char-lstm", nullptr, char_lstm},
                                                   {"word-lstm", nullptr, word_lstm},
                                                   {"word-transformer", nullptr, word_transformer}});

}  // namespace

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  names.reserve(kBuiltins.size());
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

bool takes_tokens(const std::string& name) {
  const auto* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
  return builtin != kBuiltins.end() && builtin->build == nullptr;
}

ValueId add_builtin(Graph& graph, const std::string& name, int outputs, const Shape& positions, int tokens) {
  const auto* builtin = std::ranges::find(kBuiltins, name, &Builtin::name);
  ensure(builtin != kBuiltins.end(), "the job names a built-in model");
  const Shape in = graph.value(graph.output()).shape;
  const bool has_positions = element_count(positions) > 1;
  if (takes_tokens(name) ? in.size() != 1 || (has_positions && positions != in) : has_positions) {
    throw bad_input(
        fmt::format("model: {} takes {}, and the data has examples of shape {} with labels of shape {}", name,
                    takes_tokens(name) ? "a row of tokens, with a label for each or for the last"
                                       : "one label for each example",
                    to_string(in), to_string(positions)),
        "one-hot labels need a single 1 in each row; for several targets, set `loss`; otherwise use another "
        "model, or check that x and y are not swapped");
  }
  if (!takes_tokens(name)) return builtin->build(graph, graph.output(), outputs);
  const ValueId output =
      builtin->build_on_tokens(graph, graph.output(), tokens != 0 ? tokens : outputs, outputs);
  return has_positions ? output : reshape(graph, slice(graph, output, 0, in[0] - 1, 1), {outputs});
}

}  // namespace covey
