// Convolutions, pools and changes of size, in one to three dimensions.
#include <algorithm>
#include <numeric>

#include "base/portable.h"
#include "model/import/keras/layer.h"

namespace covey::keras {
namespace {

Tensor input_with_axes(Layer& layer, int axes) {
  layer.require("data_format", "channels_last");
  const Tensor x = layer.input();
  require_fit(layer.rank(x) == axes + 1,
              fmt::format("it takes {} axes and then the channels, and is given shape {}", axes,
                          to_string(layer.shape(x))));
  return x;
}

// `op` takes [1, channels, ...], in which a signal is an image of one row.
ValueId on_positions(Graph& graph, ValueId x, const std::function<ValueId(ValueId)>& op) {
  const int axes = static_cast<int>(graph.value(x).shape.size()) - 1;
  const ValueId first = moved(graph, x, axes, 0);
  Shape shape = graph.value(first).shape;
  if (axes == 1) shape.insert(shape.begin() + 1, 1);
  shape.insert(shape.begin(), 1);
  const ValueId result = op(reshape(graph, first, shape));
  shape = graph.value(result).shape;
  if (axes == 1) shape.erase(shape.begin() + 2);
  return moved(graph, reshape(graph, result, {shape.begin() + 1, shape.end()}), 0, axes);
}

int64_t reach_of(const Sliding& sliding) {
  return (sliding.kernel - 1) * sliding.dilation + 1;
}

// For [depth, height, width], of which the input has the last few. An odd cell of padding goes at the end.
Slidings slidings_of(Layer& layer, const Shape& input, const char* kernel_key) {
  const size_t axes = input.size() - 1;
  const Shape kernel = layer.sizes(kernel_key, axes);
  const Shape stride = layer.setting("strides").is_null() ? kernel : layer.sizes("strides", axes);
  const Shape dilation =
      layer.setting("dilation_rate").is_null() ? Shape(axes, 1) : layer.sizes("dilation_rate", axes);
  const Json& padding = layer.setting("padding");
  if (padding != "same" && padding != "causal") layer.require("padding", "valid");
  Slidings slidings;
  for (size_t axis = 0; axis < axes; ++axis) {
    Sliding& own = slidings.at(3 - axes + axis) = {kernel[axis], 0, stride[axis], dilation[axis]};
    const int64_t missing = std::max<int64_t>(
        0, (ceil_div(input[axis], own.stride) - 1) * own.stride + reach_of(own) - input[axis]);
    own.pad = padding == "same" ? missing / 2 : padding == "causal" ? reach_of(own) - 1 : 0;
    own.extra_pad = padding == "same" ? missing % 2 : -own.pad;
  }
  return slidings;
}

// Keras has the window's axes first, and then `channels`, which PyTorch has as [outputs, inputs].
ParameterId filters(Layer& layer, const std::string& name, const Shape& window, const Shape& channels,
                    const Shape& taken) {
  Weights::Form form{window, taken, std::vector<int>(window.size())};
  form.shape.insert(form.shape.end(), channels.begin(), channels.end());
  form.taken.insert(form.taken.end(), window.begin(), window.end());
  std::iota(form.order.begin(), form.order.end(), 2);
  form.order.insert(form.order.end(), {1, 0});
  return layer.weight(name, form);
}

ValueId convolved(Graph& graph, ValueId x, const LayerWeights& weights, const Slidings& slidings,
                  int64_t groups) {
  return on_positions(graph, x, [&](ValueId input) {
    return graph.value(input).shape.size() == 5
               ? convolve_volumes(graph, input, weights, slidings, groups)
               : convolve(graph, input, weights, slidings[1], slidings[2], groups);
  });
}

Results translate_conv(Layer& layer, int axes) {
  const Tensor x = input_with_axes(layer, axes);
  const int64_t outputs = layer.size("filters");
  const int64_t groups = layer.size("groups");
  const int64_t inputs = layer.shape(x).back() / groups;
  const LayerWeights weights{
      filters(layer, "kernel", layer.sizes("kernel_size", axes), {inputs, outputs}, {outputs, inputs}),
      layer.bias(outputs)};
  return {activated(layer, convolved(layer.graph(), x.value, weights,
                                     slidings_of(layer, layer.shape(x), "kernel_size"), groups))};
}

Results translate_depthwise(Layer& layer, int axes, bool is_separable) {
  const Tensor x = input_with_axes(layer, axes);
  const int64_t inputs = layer.shape(x).back();
  const int64_t middle = inputs * layer.size("depth_multiplier");
  const ParameterId each = filters(layer, is_separable ? "depthwise_kernel" : "kernel",
                                   layer.sizes("kernel_size", axes), {inputs, middle / inputs}, {middle, 1});
  const ValueId apart =
      convolved(layer.graph(), x.value, {each, is_separable ? kNoParameter : layer.bias(middle)},
                slidings_of(layer, layer.shape(x), "kernel_size"), inputs);
  if (!is_separable) return {activated(layer, apart)};
  const int64_t outputs = layer.size("filters");
  const LayerWeights mixing{
      filters(layer, "pointwise_kernel", Shape(axes, 1), {middle, outputs}, {outputs, middle}),
      layer.bias(outputs)};
  return {activated(layer, convolved(layer.graph(), apart, mixing, {}, 1))};
}

// Sets the padding of the convolution that it reverses, and returns the size of that one's input.
int64_t settle_transposed(Sliding& sliding, int64_t inputs, bool is_same,
                          std::optional<int64_t> output_padding) {
  const int64_t reach = reach_of(sliding);
  const int64_t spread = (inputs - 1) * sliding.stride;
  const int64_t outputs =
      !is_same ? spread + reach + output_padding.value_or(std::max<int64_t>(0, sliding.stride - reach))
      : output_padding ? spread + reach % 2 + *output_padding
                       : inputs * sliding.stride;
  const int64_t around = outputs - spread + reach - 2;
  sliding.pad = is_same ? std::max<int64_t>(0, reach - 1 - (around + 1) / 2) : 0;
  sliding.extra_pad = spread + reach - outputs - 2 * sliding.pad;
  return outputs;
}

Results translate_transposed(Layer& layer, int axes) {
  Graph& graph = layer.graph();
  const Tensor x = input_with_axes(layer, axes);
  const Shape in = layer.shape(x);
  Slidings slidings = slidings_of(layer, in, "kernel_size");
  Shape outputs{layer.size("filters")};
  if (axes == 1) outputs.push_back(1);
  for (int axis = 0; axis < axes; ++axis) {
    const Json& given = layer.setting("output_padding");
    const Json& extra = given.is_array() ? given.at(axis) : given;
    outputs.push_back(settle_transposed(
        slidings.at(3 - axes + axis), in[axis], layer.setting("padding") == "same",
        extra.is_null() ? std::nullopt : std::optional(std::clamp<int64_t>(extra, 0, kLargestTensor))));
  }
  require_indexable(outputs, "an activation");
  const ParameterId kernel = filters(layer, "kernel", layer.sizes("kernel_size", axes),
                                     {outputs[0], in.back()}, {in.back(), outputs[0]});
  ValueId result = on_positions(graph, x.value, [&](ValueId input) {
    return axes == 3 ? convolve_volumes_transposed(graph, input, kernel, slidings, 1, outputs)
                     : convolve_transposed(graph, input, kernel, slidings[1], slidings[2], 1, outputs);
  });
  if (const ParameterId bias = layer.bias(outputs[0]); bias != kNoParameter)
    result = add(graph, result, with_rank(graph, parameter_value(graph, bias), axes + 1));
  return {activated(layer, result)};
}

Results translate_pool(Layer& layer, int axes, bool averages) {
  Graph& graph = layer.graph();
  const Tensor x = input_with_axes(layer, axes);
  const Slidings slidings = slidings_of(layer, layer.shape(x), "pool_size");
  const auto pool = [&](ValueId images, bool in_depth) {
    const Sliding down = slidings.at(in_depth ? 0 : 1);
    const Sliding across = in_depth ? Sliding() : slidings[2];
    return averages ? average_pool(graph, images, down, across, {.counts_padding = false})
                    : max_pool(graph, images, down, across);
  };
  return {{on_positions(graph, x.value, [&](ValueId input) {
    return axes == 3 ? pool_volumes(graph, input, pool) : pool(input, false);
  })}};
}

Results translate_global_pool(Layer& layer, int axes, bool averages) {
  Graph& graph = layer.graph();
  const Tensor x = input_with_axes(layer, axes);
  const int64_t channels = layer.shape(x).back();
  const ValueId rows = reshape(graph, x.value, {element_count(layer.shape(x)) / channels, channels});
  const std::optional<ValueId> mask = averages && axes == 1 ? mask_of(layer, x, 1) : std::nullopt;
  ValueId pooled = 0;
  if (mask) {
    const ValueId column = reshape(graph, *mask, {layer.shape(x)[0], 1});
    pooled = pair(graph, Pairing::Divide, sum(graph, multiply(graph, rows, column), {0}, false),
                  sum(graph, column, {0}, false));
  } else {
    pooled = averages ? sum(graph, rows, {0}, true) : largest(graph, rows, 0);
  }
  return {{with_rank(graph, reshape(graph, pooled, {channels}), layer.flag("keepdims") ? axes + 1 : 1)}};
}

Results translate_upsampling(Layer& layer, int axes) {
  const Tensor x = input_with_axes(layer, axes);
  const bool blends = layer.setting("interpolation") == "bilinear";
  if (!blends) layer.require("interpolation", "nearest");
  const Shape factors = layer.sizes("size", axes);
  ValueId value = x.value;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int64_t outputs = layer.shape(x)[axis] * factors[axis];
    value =
        blends ? interpolate(layer.graph(), value, axis, outputs,
                             {Interpolation::Kind::Linear, 1 / static_cast<double>(factors[axis])})
               : reorder(layer.graph(), value, axis, outputs, [&](int64_t at) { return at / factors[axis]; });
  }
  return {{value}};
}

Results translate_margins(Layer& layer, int axes, bool adds) {
  const Tensor x = input_with_axes(layer, axes);
  const Json& given = layer.setting(adds ? "padding" : "cropping");
  Shape before(axes + 1);
  Shape after(axes + 1);
  ValueId value = x.value;
  for (int axis = 0; axis < axes; ++axis) {
    const Json& both = axes == 1 ? given : given.at(axis);
    before[axis] = std::clamp<int64_t>(both.at(0), 0, kLargestTensor);
    after[axis] = std::clamp<int64_t>(both.at(1), 0, kLargestTensor);
    if (!adds)
      value =
          slice(layer.graph(), value, axis, before[axis], layer.shape(x)[axis] - before[axis] - after[axis]);
  }
  return {{adds ? pad(layer.graph(), value, before, after, 0) : value}};
}

}  // namespace

Translators window_translators() {
  Translators table;
  for (const int axes : {1, 2, 3}) {
    const auto add_row = [&](const std::string& name, auto translate, auto... settings) {
      table[fmt::format(fmt::runtime(name), axes)] = {
          [=](Layer& layer) { return translate(layer, axes, settings...); }};
    };
    add_row("Conv{}D", translate_conv);
    add_row("Conv{}DTranspose", translate_transposed);
    add_row("DepthwiseConv{}D", translate_depthwise, false);
    add_row("SeparableConv{}D", translate_depthwise, true);
    add_row("MaxPooling{}D", translate_pool, false);
    add_row("AveragePooling{}D", translate_pool, true);
    add_row("GlobalMaxPooling{}D", translate_global_pool, false);
    add_row("GlobalAveragePooling{}D", translate_global_pool, true);
    add_row("UpSampling{}D", translate_upsampling);
    add_row("ZeroPadding{}D", translate_margins, true);
    add_row("Cropping{}D", translate_margins, false);
  }
  return table;
}

}  // namespace covey::keras
