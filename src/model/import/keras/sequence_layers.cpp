// Recurrent layers and attention.
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "model/import/keras/layer.h"

namespace covey::keras {
namespace {

const std::map<std::string, Cell>& cells() {
  static const std::map<std::string, Cell> by_class{
      {"LSTM", Cell::Lstm}, {"GRU", Cell::Gru}, {"SimpleRNN", Cell::Tanh}};
  return by_class;
}

// Keras has a GRU's first two gates the other way round, and both its biases in one tensor.
RecurrentLayer gru_weights(Layer& layer, int64_t features, int64_t units) {
  Graph& graph = layer.graph();
  if (!layer.flag("reset_after")) throw unhonoured("its reset_after of 'false' is not supported");
  const auto swapped = [&](const char* name, int64_t rows) {
    const ValueId stored = parameter_value(graph, layer.weight(name, {{rows, 3 * units}}, "cell"));
    return reorder(graph, stored, 1, 3 * units,
                   [&](int64_t at) { return at < 2 * units ? (at + units) % (2 * units) : at; });
  };
  RecurrentLayer weights{Cell::Gru};
  weights.of_input.weight = graph.add_computed(permute(graph, swapped("kernel", features), {1, 0}));
  weights.of_state.weight = graph.add_computed(permute(graph, swapped("recurrent_kernel", units), {1, 0}));
  if (!layer.flag("use_bias")) return weights;
  const ValueId biases = swapped("bias", 2);
  weights.of_input.bias = graph.add_computed(reshape(graph, slice(graph, biases, 0, 0, 1), {3 * units}));
  weights.of_state.bias = graph.add_computed(reshape(graph, slice(graph, biases, 0, 1, 1), {3 * units}));
  return weights;
}

RecurrentLayer recurrent_weights(Layer& layer, Cell cell, int64_t features, int64_t units) {
  if (cell == Cell::Tanh && layer.setting("activation") == "relu") cell = Cell::Relu;
  if (cell != Cell::Relu) layer.require("activation", "tanh");
  layer.require("recurrent_activation", "sigmoid");
  for (const char* harmless : {"unroll", "unit_forget_bias"}) layer.setting(harmless);
  if (cell == Cell::Gru) return gru_weights(layer, features, units);
  const int64_t gates = cell == Cell::Lstm ? 4 * units : units;
  RecurrentLayer weights{cell};
  weights.of_input.weight = layer.weight("kernel", {{features, gates}, {gates, features}, {1, 0}}, "cell");
  weights.of_state.weight =
      layer.weight("recurrent_kernel", {{units, gates}, {gates, units}, {1, 0}}, "cell");
  if (layer.flag("use_bias")) weights.of_input.bias = layer.weight("bias", {{gates}}, "cell");
  return weights;
}

ValueId rows_at(Graph& graph, ValueId rows, ValueId places) {
  return take(graph, rows, 0,
              expand(graph, places, {graph.value(places).shape[0], graph.value(rows).shape[1]}));
}

// A masked position keeps the state. So the others are moved to the front, and each position then takes the
// state after as many as it has seen. `seen` is that number, as a column.
ValueId recur_over_unmasked(Graph& graph, ValueId x, ValueId initial, const RecurrentLayer& weights,
                            ValueId seen) {
  const int64_t positions = graph.value(x).shape[0];
  std::vector<float> turns(positions);
  std::iota(turns.begin(), turns.end(), 0.0F);
  const ValueId is_earlier = pair(graph, Pairing::AtMost, reshape(graph, seen, {1, positions}),
                                  constant(graph, {positions, 1}, turns));
  const ValueId sources =
      apply(graph, sum(graph, is_earlier, {1}, false), {Curve::Kind::Clamp, 0, turns.back()});
  const ValueId states = recur(graph, rows_at(graph, x, sources), initial, weights);
  return rows_at(graph, concatenate(graph, {with_rank(graph, initial, 2), states}, 0), seen);
}

// Its output, in the order that it ran, and then its last states if it returns those.
Results run_recurrent(Layer& layer, Cell cell, const Tensor& sequence, std::optional<ValueId> mask,
                      const Results& first_states) {
  Graph& graph = layer.graph();
  const Shape shape = layer.shape(sequence);
  require_fit(shape.size() == 2, "it takes a sequence of vectors");
  const int64_t units = layer.size("units");
  const int64_t parts = cell == Cell::Lstm ? 2 : 1;
  const RecurrentLayer weights = recurrent_weights(layer, cell, shape[1], units);
  ValueId initial = filled(graph, {parts * units}, 0);
  if (!first_states.empty()) {
    require_fit(
        layer.shape(first_states[0]) == Shape{units} && layer.shape(first_states.back()) == Shape{units},
        "its first state has another size");
    initial = parts == 1 ? first_states[0].value
                         : concatenate(graph, {first_states[0].value, first_states.at(1).value}, 0);
  }
  ValueId x = sequence.value;
  // One mask serves every position.
  if (layer.number("dropout") > 0 && !layer.is_inference())
    x = multiply(graph, x, dropout(graph, filled(graph, {1, shape[1]}, 1), layer.number("dropout")));
  if (mask) mask = reshape(graph, *mask, {shape[0], 1});
  if (layer.flag("go_backwards")) {
    x = flip(graph, x, 0);
    if (mask) mask = flip(graph, *mask, 0);
  }
  const ValueId seen = mask ? cumulative_sum(graph, *mask, 0) : 0;
  const ValueId states =
      mask ? recur_over_unmasked(graph, x, initial, weights, seen) : recur(graph, x, initial, weights);
  ValueId outputs = slice(graph, states, 1, 0, units);
  const bool zeroes_masked = layer.flag("zero_output_for_mask");
  if (mask) outputs = pair(graph, Pairing::KeepIf, outputs, zeroes_masked ? *mask : seen);
  const auto last_of = [&](ValueId rows) {
    return reshape(graph, slice(graph, rows, 0, shape[0] - 1, 1), {units});
  };
  Results results{layer.flag("return_sequences")
                      ? Tensor{outputs, layer.is_before_3_16() ? sequence.mask : std::nullopt}
                      : Tensor{last_of(outputs)}};
  for (int64_t part = 0; part < parts && layer.flag("return_state"); ++part)
    results.push_back({last_of(slice(graph, states, 1, part * units, units))});
  return results;
}

// Keras gives a layer its input's own mask only if that is the call's one tensor.
std::optional<ValueId> recurrent_mask(Layer& layer, const Tensor& sequence) {
  return mask_of(layer, layer.argument(1, "initial_state").is_null() ? sequence : Tensor{sequence.value}, 2);
}

Results translate_recurrent(Layer& layer, Cell cell) {
  const Tensor sequence = layer.tensors_in(layer.argument(0, "sequences")).at(0);
  return run_recurrent(layer, cell, sequence, recurrent_mask(layer, sequence),
                       layer.tensors_in(layer.argument(1, "initial_state")));
}

Results translate_bidirectional(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor sequence = layer.tensors_in(layer.argument(0, "sequences")).at(0);
  const Results first_states = layer.tensors_in(layer.argument(1, "initial_state"));
  const auto run = [&](const char* key, const char* group, auto first, auto end) {
    const std::string kind = layer.setting(key).at("class_name");
    if (layer.setting(key).at("module") != "keras.layers" || !cells().contains(kind))
      throw unhonoured(fmt::format("it wraps {}, which is not supported", in_quotes(kind)));
    Layer inner = layer.inner(key, group);
    Results results =
        run_recurrent(inner, cells().at(kind), sequence, recurrent_mask(layer, sequence), {first, end});
    inner.require_all_read();
    return results;
  };
  const auto middle = first_states.begin() + std::ssize(first_states) / 2;
  Results results = run("layer", "forward_layer", first_states.begin(), middle);
  Results back = run("backward_layer", "backward_layer", middle, first_states.end());
  const int rank = layer.rank(back[0]);
  if (rank == 2) back[0].value = flip(graph, back[0].value, 0);
  results.insert(results.end(), back.begin() + 1, back.end());
  const Json& mode = layer.setting("merge_mode");
  ValueId& merged = results[0].value;
  if (mode.is_null()) {
    results.insert(results.begin() + 1, back[0]);
  } else if (mode == "sum" || mode == "ave") {
    merged = apply(graph, add(graph, merged, back[0].value), {Curve::Kind::Affine, mode == "ave" ? 0.5F : 1});
  } else {
    merged = mode == "mul" ? multiply(graph, merged, back[0].value)
                           : concatenate(graph, {merged, back[0].value}, rank - 1);
  }
  return results;
}

// From [positions, features] to [heads, positions, width].
ValueId project_heads(Layer& layer, const Tensor& x, const std::string& role, int64_t heads, int64_t width) {
  Graph& graph = layer.graph();
  const Shape shape = layer.shape(x);
  require_fit(shape.size() == 2, "it is supported on sequences of vectors");
  LayerWeights weights{
      layer.weight(role + "/kernel", {{shape[1], heads, width}, {shape[1], heads * width}}, role + "_dense")};
  if (layer.flag("use_bias"))
    weights.bias = layer.weight(role + "/bias", {{heads, width}, {heads * width}}, role + "_dense");
  return permute(graph, reshape(graph, transposed_linear(graph, x.value, weights), {shape[0], heads, width}),
                 {1, 0, 2});
}

Results translate_multi_head(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor query = layer.tensors_in(layer.argument(0, "query")).at(0);
  const Tensor value = layer.tensors_in(layer.argument(1, "value")).at(0);
  const Results given_key = layer.tensors_in(layer.argument(2, "key"));
  const int64_t heads = layer.size("num_heads");
  const int64_t key_width = layer.size("key_dim");
  const int64_t value_width = layer.setting("value_dim").is_null() ? key_width : layer.size("value_dim");
  layer.require("attention_axes", Json::array({1}));
  const ValueId queries = project_heads(layer, query, "query", heads, key_width);
  const ValueId keys =
      project_heads(layer, given_key.empty() ? value : given_key[0], "key", heads, key_width);
  const ValueId values = project_heads(layer, value, "value", heads, value_width);
  const float rate = layer.number("dropout");
  const AttentionSettings settings{1 / std::sqrt(static_cast<float>(key_width)),
                                   layer.argument(9, "use_causal_mask") == true,
                                   layer.is_inference() ? 0 : rate};
  const ValueId attended =
      reshape(graph, permute(graph, attend(graph, queries, keys, values, settings), {1, 0, 2}),
              {layer.shape(query)[0], heads * value_width});
  const int64_t outputs =
      layer.setting("output_shape").is_null() ? layer.shape(query)[1] : layer.size("output_shape");
  LayerWeights mixing{layer.weight("attention_output/kernel",
                                   {{heads, value_width, outputs}, {heads * value_width, outputs}},
                                   "output_dense")};
  if (layer.flag("use_bias"))
    mixing.bias = layer.weight("attention_output/bias", {{outputs}}, "output_dense");
  return {{transposed_linear(graph, attended, mixing)}};
}

Results translate_attention(Layer& layer) {
  Graph& graph = layer.graph();
  layer.require("score_mode", "dot");
  std::vector<ValueId> parts;
  for (const Tensor& input : layer.inputs()) {
    require_fit(layer.rank(input) == 2, "it is supported on sequences of vectors");
    parts.push_back(with_rank(graph, input.value, 3));
  }
  ValueId query = parts.at(0);
  if (layer.flag("use_scale"))
    query =
        multiply(graph, query, with_rank(graph, parameter_value(graph, layer.weight("scale", {Shape()})), 3));
  const float rate = layer.number("dropout");
  const ValueId attended =
      attend(graph, query, parts.back(), parts.at(1),
             {1, layer.argument(4, "use_causal_mask") == true, layer.is_inference() ? 0 : rate});
  const Shape shape = graph.value(attended).shape;
  return {{reshape(graph, attended, {shape[1], shape[2]})}};
}

}  // namespace

std::optional<ValueId> mask_of(Layer& layer, const Tensor& sequence, size_t place) {
  const Results given = layer.tensors_in(layer.argument(place, "mask"));
  return given.empty() ? sequence.mask : given[0].value;
}

Translators sequence_translators() {
  Translators table{{"Bidirectional", {translate_bidirectional, Masks::Reads}},
                    {"MultiHeadAttention", {translate_multi_head, Masks::Refuses}},
                    {"Attention", {translate_attention, Masks::Refuses}}};
  for (const auto& entry : cells())
    table[entry.first] = {[cell = entry.second](Layer& layer) { return translate_recurrent(layer, cell); },
                          Masks::Reads};
  return table;
}

}  // namespace covey::keras
