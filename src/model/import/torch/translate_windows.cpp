// Convolutions and pools, in one to three dimensions.
#include <algorithm>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

// For [depth, height, width]. On the axes that an op lacks, it is `neutral`.
Shape per_axis(Call& call, const std::string& key, int axes, int64_t neutral, const Shape& fallback = {}) {
  Shape values = call.has(key) ? call.integers(key) : Shape();
  if (values.empty()) return fallback.empty() ? Shape(3, neutral) : fallback;
  require_fit(values.size() == 1 || std::ssize(values) == axes, key + " does not have a value for each axis");
  values.resize(axes, values.front());
  values.insert(values.begin(), 3 - axes, neutral);
  return values;
}

// Applies an op on images, or on volumes, to an input with this many axes after its channels. A signal is an
// image of one row.
void on_positions(Call& call, int axes, const std::function<ValueId(ValueId)>& op) {
  const Traced x = batch_first(call, axes + 2, axes + 2);
  if (axes > 1) return call.give(op(x.value), x);
  call.give(call.without_axis({op(call.with_axis(x, 2).value), 0}, 2));
}

Slidings slidings_of(Call& call, int axes, const Shape& filters) {
  require_fit(std::ssize(filters) == axes + 2, "its filters have the wrong number of axes");
  const Shape stride = per_axis(call, "stride", axes, 1);
  const Shape dilation = per_axis(call, "dilation", axes, 1);
  const bool named = call.has("padding", Argument::Kind::Text);
  const Shape padding = named ? Shape(3) : per_axis(call, "padding", axes, 0);
  const bool same = named && call.text("padding", "") == "same";
  Slidings slidings;
  for (int axis = 3 - axes; axis < 3; ++axis) {
    const int64_t kernel = filters.end()[axis - 3];
    const int64_t reach = same ? (kernel - 1) * std::clamp<int64_t>(dilation[axis], 1, kLargestTensor) : 0;
    slidings.at(axis) = {kernel, padding[axis] + reach / 2, stride[axis], dilation[axis], reach % 2};
  }
  return slidings;
}

void translate_conv(Call& call, int axes) {
  Graph& graph = call.graph();
  const LayerWeights layer{call.parameter("weight"), call.optional_parameter("bias")};
  const Slidings slidings = slidings_of(call, axes, graph.parameter(layer.weight).shape);
  const int64_t groups = call.integer("groups", 1);
  on_positions(call, axes, [&](ValueId input) {
    return axes == 3 ? convolve_volumes(graph, input, layer, slidings, groups)
                     : convolve(graph, input, layer, slidings[1], slidings[2], groups);
  });
}

void translate_transposed_conv(Call& call, int axes) {
  Graph& graph = call.graph();
  const ParameterId weight = call.parameter("weight");
  const Slidings slidings = slidings_of(call, axes, graph.parameter(weight).shape);
  const int64_t groups = call.integer("groups", 1);
  call.ignore({"output_padding"});
  Shape outputs = call.result_facts().shape;
  require_fit(std::ssize(outputs) == axes + 2, "its input is not a batch");
  outputs.erase(outputs.begin());
  if (axes == 1) outputs.insert(outputs.begin() + 1, 1);
  require_indexable(outputs, "an activation");
  on_positions(call, axes, [&](ValueId input) {
    const ValueId sums =
        axes == 3 ? convolve_volumes_transposed(graph, input, weight, slidings, groups, outputs)
                  : convolve_transposed(graph, input, weight, slidings[1], slidings[2], groups, outputs);
    Shape channels(outputs.size() + 1, 1);
    channels[1] = outputs[0];
    return call.has("bias") ? add(graph, sums, reshape(graph, call.tensor("bias").value, channels)) : sums;
  });
}

// `pool` is as for `pool_volumes`.
void give_pooled(Call& call, int axes, const std::function<ValueId(ValueId, bool)>& pool) {
  on_positions(call, axes, [&](ValueId input) {
    return axes < 3 ? pool(input, false) : pool_volumes(call.graph(), input, pool);
  });
}

void translate_pool(Call& call, int axes, bool averages) {
  const Shape kernel = per_axis(call, "kernel_size", axes, 1);
  const Shape stride = per_axis(call, "stride", axes, 1, kernel);
  const Shape padding = per_axis(call, "padding", axes, 0);
  const Shape dilation = averages ? Shape(3, 1) : per_axis(call, "dilation", axes, 1);
  const auto sliding = [&](int axis) {
    return Sliding{
        kernel[axis], padding[axis], stride[axis], dilation[axis], 0, call.flag("ceil_mode", false)};
  };
  give_pooled(call, axes, [&](ValueId images, bool in_depth) {
    const Sliding down = sliding(in_depth ? 0 : 1);
    const Sliding across = in_depth ? Sliding() : sliding(2);
    if (!averages) return max_pool(call.graph(), images, down, across);
    const auto divisor =
        static_cast<int>(std::clamp(call.integer("divisor_override", 0), -kLargestTensor, kLargestTensor));
    return average_pool(
        call.graph(), images, down, across,
        {false, call.flag("count_include_pad", true), in_depth && divisor != 0 ? 1 : divisor});
  });
}

void translate_adaptive_pool(Call& call, int axes, bool averages) {
  const Shape size = per_axis(call, "output_size", axes, 1);
  give_pooled(call, axes, [&](ValueId images, bool in_depth) {
    return (averages ? adaptive_average_pool : adaptive_max_pool)(
        call.graph(), images, size[in_depth ? 0 : 1],
        in_depth ? call.graph().value(images).shape[3] : size[2]);
  });
}

}  // namespace

Translators window_translators() {
  Translators table;
  for (const int axes : {1, 2, 3}) {
    table[fmt::format("conv{}d", axes)] = [=](Call& call) { translate_conv(call, axes); };
    table[fmt::format("conv_transpose{}d", axes)] = [=](Call& call) {
      translate_transposed_conv(call, axes);
    };
    for (const bool averages : {false, true}) {
      const std::string pool = fmt::format("{}_pool{}d", averages ? "avg" : "max", axes);
      table[pool] = [=](Call& call) { translate_pool(call, axes, averages); };
      table["adaptive_" + pool] = [=](Call& call) { translate_adaptive_pool(call, axes, averages); };
    }
  }
  return table;
}

}  // namespace covey::torch
