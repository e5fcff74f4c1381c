#include "model/builtin/language_models.h"

#include <cmath>

#include "base/error.h"
#include "model/builtin/layers.h"

namespace covey {
namespace {

using Start = Parameter::Start;

// Drawn evenly within 1 / sqrt(fan_in).
ParameterId add_even(Graph& graph, const std::string& name, const Shape& shape, int64_t fan_in) {
  return graph.add_parameter({.name = name,
                              .shape = shape,
                              .start = shape.size() == 1 ? Start::Bias : Start::Weight,
                              .fan_in = fan_in,
                              .fan_out = shape[0]});
}

ValueId embed(Graph& graph, ValueId x, int tokens, int width) {
  return embedding(graph, x,
                   graph.add_parameter({.name = "embedding.weight",
                                        .shape = {tokens, width},
                                        .start = Start::Normal,
                                        .fan_in = width,
                                        .fan_out = tokens}),
                   -1);
}

ValueId lstm_layer(Graph& graph, ValueId x, int layer, int64_t hidden) {
  const auto add_own = [&](const char* name, const Shape& shape) {
    return add_even(graph, fmt::format("lstm.{}_l{}", name, layer), shape, hidden);
  };
  const ParameterId of_input = add_own("weight_ih", {4 * hidden, graph.value(x).shape[1]});
  const ParameterId of_state = add_own("weight_hh", {4 * hidden, hidden});
  const RecurrentLayer weights{
      Cell::Lstm, {of_input, add_own("bias_ih", {4 * hidden})}, {of_state, add_own("bias_hh", {4 * hidden})}};
  return slice(graph, recur(graph, x, filled(graph, {2 * hidden}, 0), weights), 1, 0, hidden);
}

// Sines and cosines in turn, as in Vaswani et al. (2017).
ValueId fixed_positions(Graph& graph, int64_t count, int width) {
  require_indexable({count, width}, "the positions");
  std::vector<float> table;
  for (int64_t position = 0; position < count; ++position) {
    for (int column = 0; column < width; column += 2) {
      const double angle =
          static_cast<double>(position) / std::pow(10000.0, static_cast<double>(column) / width);
      table.insert(table.end(), {static_cast<float>(std::sin(angle)), static_cast<float>(std::cos(angle))});
    }
  }
  return constant(graph, {count, width}, std::move(table));
}

// PyTorch's TransformerEncoderLayer, with a causal mask.
ValueId encoder_layer(Graph& graph, ValueId x, const std::string& name, int64_t heads, int hidden,
                      float rate) {
  const Shape shape = graph.value(x).shape;
  const int64_t width = shape[1];
  const auto add_and_norm = [&](ValueId branch, const std::string& norm) {
    const LayerWeights weights{
        graph.add_parameter({.name = norm + ".weight", .shape = {width}, .start = Start::Ones}),
        graph.add_parameter({.name = norm + ".bias", .shape = {width}})};
    return layer_norm(graph, add(graph, x, dropout(graph, branch, rate)), {width}, {weights, 1e-5F});
  };
  // Glorot's bound for these three layers as one is 1 / sqrt(2 width / 3).
  const LayerWeights projection{
      add_even(graph, name + "self_attn.in_proj_weight", {3 * width, width}, 2 * width / 3),
      graph.add_parameter({.name = name + "self_attn.in_proj_bias", .shape = {3 * width}})};
  const ValueId projected = linear(graph, x, projection);
  std::vector<ValueId> parts;
  for (int64_t part = 0; part < 3; ++part) {
    parts.push_back(permute(
        graph,
        reshape(graph, slice(graph, projected, 1, part * width, width), {shape[0], heads, width / heads}),
        {1, 0, 2}));
  }
  const float scale = std::sqrt(static_cast<float>(heads) / static_cast<float>(width));
  const ValueId attended = reshape(
      graph, permute(graph, attend(graph, parts[0], parts[1], parts[2], {scale, true, rate}), {1, 0, 2}),
      shape);
  const LayerWeights out{add_even(graph, name + "self_attn.out_proj.weight", {width, width}, width),
                         graph.add_parameter({.name = name + "self_attn.out_proj.bias", .shape = {width}})};
  x = add_and_norm(linear(graph, attended, out), name + "norm1");
  const ValueId wide = dropout(graph, relu(graph, linear(graph, x, name + "linear1", hidden)), rate);
  return add_and_norm(linear(graph, wide, name + "linear2", static_cast<int>(width)), name + "norm2");
}

}  // namespace

ValueId char_lstm(Graph& graph, ValueId x, int tokens, int outputs) {
  return linear(graph, lstm_layer(graph, lstm_layer(graph, embed(graph, x, tokens, 8), 0, 256), 1, 256), "fc",
                outputs);
}

ValueId word_lstm(Graph& graph, ValueId x, int tokens, int outputs) {
  return linear(graph, linear(graph, lstm_layer(graph, embed(graph, x, tokens, 96), 0, 670), "fc1", 96),
                "fc2", outputs);
}

ValueId word_transformer(Graph& graph, ValueId x, int tokens, int outputs) {
  constexpr int kWidth = 96;
  constexpr float kDropout = 0.1F;
  // Within 0.05 of 0.
  const ParameterId table = add_even(graph, "embedding.weight", {tokens, kWidth}, 400);
  const ValueId positions = fixed_positions(graph, graph.value(x).width(), kWidth);
  x = dropout(graph, add(graph, positions, embedding(graph, x, table, -1), std::sqrt(float{kWidth})),
              kDropout);
  for (int layer = 0; layer < 3; ++layer)
    x = encoder_layer(graph, x, fmt::format("encoder.layers.{}.", layer), 8, 1536, kDropout);
  return outputs == tokens ? linear(graph, x, {table}) : linear(graph, x, "fc", outputs);
}

}  // namespace covey
