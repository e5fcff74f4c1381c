#include "model/builtin/layers.h"

#include "base/error.h"

namespace covey {
namespace {

using Start = Parameter::Start;

constexpr const char* kSmallImageHint =
    "use larger images or another model, and check data.layout and data.shape, which is [channels, height, "
    "width]";

LayerWeights add_weights(Graph& graph, const std::string& name, const Shape& shape, bool before_norm) {
  Parameter weight{.name = name + ".weight",
                   .shape = shape,
                   .start = before_norm ? Start::HeNormal : Start::Weight,
                   .fan_in = element_count(shape) / shape[0],
                   .fan_out = element_count(shape) / shape[1]};
  LayerWeights layer{graph.add_parameter(weight)};
  if (before_norm) return layer;
  layer.bias = graph.add_parameter(
      {.name = name + ".bias", .shape = {shape[0]}, .start = Start::Bias, .fan_in = weight.fan_in});
  return layer;
}

}  // namespace

ValueId conv2d(Graph& graph, ValueId input, const std::string& name, const ConvSettings& settings) {
  const Shape in = graph.value(input).shape;
  if (in.size() != 3) {
    throw bad_input(
        fmt::format("model: {} needs images, but its input has shape {}", name, to_string(in)),
        "set data.shape to [channels, height, width] if the rows are flattened images, or use a model "
        "without convolutions");
  }
  const Sliding down{settings.kernel_height, settings.pad_height, settings.stride};
  const Sliding across{settings.kernel_width, settings.pad_width, settings.stride};
  if (in[1] + 2 * down.pad < down.kernel || in[2] + 2 * across.pad < across.kernel) {
    throw bad_input(fmt::format("model: {} has a {}x{} kernel, which does not fit its input of shape {}",
                                name, down.kernel, across.kernel, to_string(in)),
                    kSmallImageHint);
  }
  const Shape filters{settings.outputs, in[0] / settings.groups, down.kernel, across.kernel};
  return convolve(graph, input, add_weights(graph, name, filters, settings.before_norm), down, across,
                  settings.groups);
}

ValueId linear(Graph& graph, ValueId input, const std::string& name, int outputs) {
  return linear(graph, input, add_weights(graph, name, {outputs, graph.value(input).shape.back()}, false));
}

ValueId group_norm(Graph& graph, ValueId input, const std::string& name, int groups) {
  const Shape in = graph.value(input).shape;
  const LayerWeights layer{
      graph.add_parameter({.name = name + ".weight", .shape = {in[0]}, .start = Start::Ones}),
      graph.add_parameter({.name = name + ".bias", .shape = {in[0]}, .start = Start::Zeros})};
  const ValueId cells = reshape(graph, input, {1, in[0], element_count(in) / in[0]});
  return reshape(graph, group_norm(graph, cells, groups, {.layer = layer, .epsilon = 1e-5F}), in);
}

ValueId max_pool2d(Graph& graph, ValueId input, int size) {
  const Shape in = graph.value(input).shape;
  if (in.size() != 3 || in[1] < size || in[2] < size) {
    throw bad_input(
        fmt::format("model: a {0}x{0} max-pool does not fit its input of shape {1}", size, to_string(in)),
        kSmallImageHint);
  }
  return max_pool(graph, input, {size, 0, size}, {size, 0, size});
}

ValueId flatten(Graph& graph, ValueId input) {
  return reshape(graph, input, {graph.value(input).width()});
}

}  // namespace covey
