// Layers that normalise.
#include <cmath>

#include "model/import/keras/layer.h"

namespace covey::keras {
namespace {

using Role = Parameter::Role;

NormSettings scale_and_shift(Layer& layer, const Shape& shape) {
  const ParameterId scale = layer.flag("scale") ? layer.weight("gamma", {shape}) : kNoParameter;
  return {{scale, layer.flag("center") ? layer.weight("beta", {shape}) : kNoParameter},
          layer.number("epsilon")};
}

// `norm` takes [1, channels, ...], and their number.
Results by_channel(Layer& layer, const std::function<ValueId(ValueId, int64_t)>& norm) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  const int axis = Layer::axis(layer.setting("axis"), layer.rank(x));
  const ValueId first = moved(graph, x.value, axis, 0);
  const ValueId normed = norm(with_rank(graph, first, layer.rank(x) + 1), layer.shape(x)[axis]);
  return {{moved(graph, reshape(graph, normed, graph.value(first).shape), 0, axis)}};
}

Results translate_batch_norm(Layer& layer) {
  layer.setting("renorm_momentum");
  return by_channel(layer, [&](ValueId x, int64_t channels) {
    NormSettings settings = scale_and_shift(layer, {channels});
    settings.running_mean = layer.weight("moving_mean", {.shape = {channels}, .role = Role::Frozen});
    settings.running_variance = layer.weight("moving_variance", {.shape = {channels}, .role = Role::Frozen});
    settings.momentum = static_cast<float>(1 - layer.setting("momentum").get<double>());
    settings.fixed = layer.is_inference() || !layer.is_trainable();
    settings.keeps_biased_variance = true;
    return batch_norm(layer.graph(), x, settings);
  });
}

Results translate_group_norm(Layer& layer) {
  return by_channel(layer, [&](ValueId x, int64_t channels) {
    return group_norm(layer.graph(), x, layer.setting("groups") == -1 ? channels : layer.size("groups"),
                      scale_and_shift(layer, {channels}));
  });
}

// The sizes of these axes, and the same with 1 for the others.
std::pair<Shape, Shape> sizes_of_axes(const Shape& shape, const std::vector<int>& axes) {
  std::pair<Shape, Shape> sizes{{}, Shape(shape.size(), 1)};
  for (const int axis : axes) sizes.first.push_back(sizes.second[axis] = shape[axis]);
  return sizes;
}

Results translate_layer_norm(Layer& layer) {
  const Tensor x = layer.input();
  const std::vector<int> axes = layer.axes("axis", layer.rank(x));
  if (axes.at(0) + std::ssize(axes) != layer.rank(x))
    throw unhonoured("its axis is supported only if it is the last, or the last few");
  const Shape sizes = sizes_of_axes(layer.shape(x), axes).first;
  return {{layer_norm(layer.graph(), x.value, sizes, scale_and_shift(layer, sizes))}};
}

Results translate_rms_norm(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  const std::vector<int> axes = layer.axes("axis", layer.rank(x));
  const auto [own, spread] = sizes_of_axes(layer.shape(x), axes);
  const ValueId squares = sum(graph, apply(graph, x.value, {Curve::Kind::Square}), axes, true);
  const ValueId inverse = apply(
      graph, apply(graph, squares, {Curve::Kind::Affine, 1, layer.number("epsilon")}), {Curve::Kind::Rsqrt});
  return {{multiply(graph, multiply(graph, x.value, inverse),
                    reshape(graph, parameter_value(graph, layer.weight("scale", {own})), spread))}};
}

// Its statistics are settings, or were adapted to some data and are never trained.
Results translate_normalization(Layer& layer) {
  Graph& graph = layer.graph();
  const Tensor x = layer.input();
  layer.note_use(x, FirstUse::Normalization);
  const std::pair<Shape, Shape> sizes =
      sizes_of_axes(layer.shape(x),
                    layer.setting("axis").is_null() ? std::vector<int>() : layer.axes("axis", layer.rank(x)));
  const auto statistic = [&](const char* name) {
    const ValueId values =
        layer.setting(name).is_null()
            ? parameter_value(graph, layer.weight(name, {.shape = sizes.first, .role = Role::Frozen}))
            : layer.operand(layer.setting(name), static_cast<int>(sizes.first.size()));
    return reshape(graph, expand(graph, values, sizes.first), sizes.second);
  };
  const ValueId mean = statistic("mean");
  const ValueId deviation = apply(graph, apply(graph, statistic("variance"), {Curve::Kind::Sqrt}),
                                  {Curve::Kind::Clamp, 1e-7F, HUGE_VALF});
  if (layer.setting("mean").is_null())
    layer.weight("count", {.shape = {}, .role = Role::OnHost, .type = {ElementType::Kind::Signed, 8}});
  return {{layer.flag("invert") ? add(graph, multiply(graph, x.value, deviation), mean)
                                : pair(graph, Pairing::Divide, add(graph, x.value, mean, -1), deviation)}};
}

Results translate_unit_norm(Layer& layer) {
  const Tensor x = layer.input();
  return {{unit_length(layer.graph(), x.value, layer.axes("axis", layer.rank(x)), 1e-12F)}};
}

}  // namespace

ValueId unit_length(Graph& graph, ValueId input, const std::vector<int>& axes, float least) {
  const ValueId length = apply(graph, sum(graph, apply(graph, input, {Curve::Kind::Square}), axes, false),
                               {Curve::Kind::Length});
  return pair(graph, Pairing::Divide, input, apply(graph, length, {Curve::Kind::Clamp, least, HUGE_VALF}));
}

Translators norm_translators() {
  return {{"BatchNormalization", {translate_batch_norm, Masks::Refuses}},
          {"GroupNormalization", {translate_group_norm, Masks::Refuses}},
          {"LayerNormalization", {translate_layer_norm, Masks::Passes}},
          {"RMSNormalization", {translate_rms_norm}},
          {"UnitNormalization", {translate_unit_norm, Masks::Passes}},
          {"Normalization", {translate_normalization, Masks::Passes}}};
}

}  // namespace covey::keras
