// Dense layers, embeddings, activations, dropout and reshapes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/json.h"
#include "base/text.h"
#include "model/import/keras/layer.h"

namespace covey::keras {
namespace {

using Kind = Curve::Kind;

Tensor softmax_along(Graph& graph, ValueId x, int axis) {
  const bool is_last = axis + 1 == std::ssize(graph.value(x).shape);
  return {softmax(graph, x, axis, false), {}, is_last ? std::optional(x) : std::nullopt, true, true};
}

Tensor activated_by(Graph& graph, const Json& activation, ValueId x) {
  const std::map<std::string, Curve> curves{{"tanh", {Kind::Tanh}},
                                            {"elu", {Kind::Elu, 1}},
                                            {"gelu", {Kind::Gelu}},
                                            {"silu", {Kind::Silu}},
                                            {"swish", {Kind::Silu}},
                                            {"softplus", {Kind::Softplus, 1, 20}},
                                            {"leaky_relu", {Kind::LeakyRelu, 0.2F}},
                                            {"relu6", {Kind::Hardtanh, 0, 6}},
                                            {"hard_sigmoid", {Kind::Hardsigmoid}},
                                            {"hard_silu", {Kind::Hardswish}},
                                            {"hard_swish", {Kind::Hardswish}},
                                            {"exponential", {Kind::Exp}},
                                            {"log_sigmoid", {Kind::LogSigmoid}},
                                            {"hard_tanh", {Kind::Hardtanh, -1, 1}}};
  const std::string name = activation.is_null()     ? "linear"
                           : activation.is_string() ? activation.get<std::string>()
                                                    : "";
  const int last = static_cast<int>(graph.value(x).shape.size()) - 1;
  if (curves.contains(name))
    return {.value = apply(graph, x, curves.at(name)), .holds_probabilities = name == "hard_sigmoid"};
  if (name == "linear") return {x};
  if (name == "relu") return {relu(graph, x)};
  if (name == "selu") return {selu(graph, x)};
  if (name == "mish") return {mish(graph, x)};
  if (name == "sigmoid") return {apply(graph, x, {Kind::Sigmoid}), {}, x, false, true};
  if (name == "softsign")
    return {
        pair(graph, Pairing::Divide, x, apply(graph, apply(graph, x, {Kind::Abs}), {Kind::Affine, 1, 1}))};
  if (name == "softmax" && last >= 0) return softmax_along(graph, x, last);
  if (name == "log_softmax" && last >= 0) return {softmax(graph, x, last, true)};
  const Json shown = activation.contains("config") ? activation["config"] : activation;
  throw unhonoured(fmt::format("its activation {} is not supported", in_quotes(json_text(shown))),
                   "use one by its name, or a layer of its own");
}

Results translate_dense(Layer& layer) {
  const Tensor x = layer.input();
  require_fit(layer.rank(x) >= 1, "its input has no features");
  const int64_t units = layer.size("units");
  const LayerWeights weights{layer.weight("kernel", {{layer.shape(x).back(), units}}), layer.bias(units)};
  return {activated(layer, transposed_linear(layer.graph(), x.value, weights))};
}

Results translate_embedding(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  layer.note_use(x, FirstUse::Embedding);
  Tensor result{embedding(
      graph, x.value, layer.weight("embeddings", {{layer.size("input_dim"), layer.size("output_dim")}}), -1)};
  if (layer.flag("mask_zero"))
    result.mask = pair(graph, Pairing::Unequal, x.value, layer.operand(0, layer.rank(x)));
  return {result};
}

Results translate_activation(Layer& layer) {
  return {layer.setting("activation") == "linear" ? layer.input() : activated(layer, layer.input().value)};
}

Results translate_relu(Layer& layer) {
  Graph& graph = layer.graph();
  const float slope = layer.number("negative_slope");
  const ValueId x = layer.input().value;
  if (layer.setting("max_value").is_null())
    return {{slope == 0 ? relu(graph, x) : apply(graph, x, {Kind::LeakyRelu, slope})}};
  const float most = layer.number("max_value");
  return {{slope == 0
               ? apply(graph, x, {Kind::Hardtanh, 0, most})
               : apply(graph, apply(graph, x, {Kind::LeakyRelu, slope}), {Kind::Clamp, -HUGE_VALF, most})}};
}

Results translate_prelu(Layer& layer) {
  const Tensor x = layer.input();
  Shape shape = layer.shape(x);
  for (const int axis :
       layer.setting("shared_axes").is_null() ? std::vector<int>() : layer.axes("shared_axes", layer.rank(x)))
    shape[axis] = 1;
  return {{prelu(layer.graph(), x.value, parameter_value(layer.graph(), layer.weight("alpha", {shape})))}};
}

Results translate_dropout(Layer& layer, bool whole_channels) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  const float rate = layer.number("rate");
  if (whole_channels) layer.require("data_format", "channels_last");
  const Json& noise = layer.setting("noise_shape");
  if (layer.is_inference() || rate == 0) return {x};
  if (!noise.is_null()) {
    Shape shape = layer.shape(x);
    if (noise.size() != shape.size() + 1 || !noise.at(0).is_null())
      throw unhonoured("its noise_shape must start with None, and have every axis");
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = noise[axis + 1] == 1 ? 1 : shape[axis];
    return {{multiply(graph, x.value, dropout(graph, filled(graph, shape, 1), rate))}};
  }
  if (!whole_channels) return {{dropout(graph, x.value, rate)}};
  require_fit(layer.rank(x) >= 1, "its input has no channels");
  return {{multiply(
      graph, x.value,
      with_rank(graph, dropout(graph, filled(graph, {layer.shape(x).back()}, 1), rate), layer.rank(x)))}};
}

Results translate_noise(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  const float deviation = layer.number("stddev");
  if (layer.is_inference()) return {x};
  return {{by_mode(graph, add(graph, x.value, draw(graph, layer.shape(x), true), deviation), x.value)}};
}

// One size may be -1.
Results reshaped(Layer& layer, Tensor x, Shape shape) {
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  require_fit(std::ranges::all_of(shape, [](int64_t size) { return size >= 1; }),
              "its shape is empty or undefined");
  if (open != shape.end()) *open = element_count(layer.shape(x)) / element_count(shape);
  // A softmax's logits are of use only while the classes stay last.
  if (x.is_softmax && (shape.empty() || shape.back() != layer.shape(x).back())) x.logits.reset();
  x.value = reshape(layer.graph(), x.value, shape);
  return {x};
}

Results translate_permute(Layer& layer) {
  const Tensor x = layer.input();
  std::vector<int> order;
  for (const Json& number : layer.setting("dims")) order.push_back(Layer::axis(number, layer.rank(x)));
  require_fit(
      std::ssize(order) == layer.rank(x) && std::ssize(layer.axes("dims", layer.rank(x))) == layer.rank(x),
      "it does not list each axis once");
  return {{permute(layer.graph(), x.value, order)}};
}

Results translate_repeat(Layer& layer) {
  const Tensor x = layer.input();
  require_fit(layer.rank(x) == 1, "it takes a vector");
  return {
      {expand(layer.graph(), with_rank(layer.graph(), x.value, 2), {layer.size("n"), layer.shape(x)[0]})}};
}

Results translate_rescaling(Layer& layer) {
  const Tensor x = layer.input();
  const Json& scale = layer.setting("scale");
  const Json& offset = layer.setting("offset");
  layer.note_scaling(x, scale, true);
  if (scale.is_number() && offset.is_number())
    return {{apply(layer.graph(), x.value, {Kind::Affine, scale, offset})}};
  return {{add(layer.graph(), multiply(layer.graph(), x.value, layer.operand(scale, layer.rank(x))),
               layer.operand(offset, layer.rank(x)))}};
}

// Of layers that treat every position alike in any case.
Results translate_time_distributed(Layer& layer) {
  const std::string kind = layer.setting("layer").at("class_name");
  if (layer.setting("layer").at("module") != "keras.layers" ||
      (kind != "Dense" && kind != "Activation" && kind != "Dropout"))
    throw unhonoured(fmt::format("it wraps {}, and only Dense, Activation and Dropout are supported there",
                                 in_quotes(kind)));
  layer.inputs();
  layer.argument(2, "mask");
  Layer inner = layer.inner("layer", "layer");
  Results results = core_translators().at(kind).translate(inner);
  inner.require_all_read();
  return results;
}

Translator by_curve(const std::function<Curve(Layer&)>& curve_of, Masks masks) {
  return {[=](Layer& layer) { return Results{{apply(layer.graph(), layer.input().value, curve_of(layer))}}; },
          masks};
}

}  // namespace

Tensor activated(Layer& layer, ValueId input) {
  return activated_by(layer.graph(), layer.setting("activation"), input);
}

Translators core_translators() {
  constexpr Masks kPasses = Masks::Passes;
  Translators table{
      {"Dense", {translate_dense, kPasses}},
      {"Embedding", {translate_embedding, Masks::Reads}},
      {"Activation", {translate_activation, kPasses}},
      {"ReLU", {translate_relu, kPasses}},
      {"PReLU", {translate_prelu, kPasses}},
      {"LeakyReLU", by_curve(
                        [](Layer& layer) {
                          return Curve{Kind::LeakyRelu, layer.number("negative_slope")};
                        },
                        kPasses)},
      {"ELU", by_curve(
                  [](Layer& layer) {
                    return Curve{Kind::Elu, layer.number("alpha")};
                  },
                  kPasses)},
      {"Softmax",
       {[](Layer& layer) {
          return Results{softmax_along(layer.graph(), layer.input().value,
                                       Layer::axis(layer.setting("axis"), layer.rank(layer.input())))};
        },
        Masks::Refuses}},
      {"Dropout", {[](Layer& layer) { return translate_dropout(layer, false); }, kPasses}},
      {"GaussianNoise", {translate_noise, kPasses}},
      {"Identity", {[](Layer& layer) { return Results{layer.input()}; }, kPasses}},
      {"Flatten", {[](Layer& layer) {
         layer.require("data_format", "channels_last");
         return reshaped(layer, layer.input(), {-1});
       }}},
      {"Reshape",
       {[](Layer& layer) { return reshaped(layer, layer.input(), layer.setting("target_shape")); }}},
      {"Permute", {translate_permute}},
      {"RepeatVector", {translate_repeat}},
      {"Rescaling", {translate_rescaling, kPasses}},
      {"TimeDistributed", {translate_time_distributed, kPasses}},
  };
  for (const int axes : {1, 2, 3})
    table[fmt::format("SpatialDropout{}D", axes)] = {
        [](Layer& layer) { return translate_dropout(layer, true); }, kPasses};
  for (const auto& entry : std::map<std::string, Curve>{{"Exp", {Kind::Exp}},
                                                        {"Log", {Kind::Log}},
                                                        {"Sqrt", {Kind::Sqrt}},
                                                        {"Square", {Kind::Square}},
                                                        {"Abs", {Kind::Abs}},
                                                        {"Absolute", {Kind::Abs}},
                                                        {"Negative", {Kind::Affine, -1}}})
    table["ops." + entry.first] =
        by_curve([curve = entry.second](Layer& /*layer*/) { return curve; }, Masks::Drops);
  for (const std::string name : {"Relu", "Sigmoid", "Tanh", "Silu"})
    table["ops." + name] = {[name](Layer& layer) {
      return Results{activated_by(layer.graph(), lower_case(name), layer.input().value)};
    }};
  return table;
}

}  // namespace covey::keras
