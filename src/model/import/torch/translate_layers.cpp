// Layers with weights, pools, norms and dropout.
#include <algorithm>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

constexpr const char* kEvalWarning =
    "some of the model's BatchNorm or dropout layers were exported in eval mode, and will train that way; "
    "if that is not meant, call model.train() before exporting";

Traced batch_first(Call& call, int least_rank, int most_rank) {
  const Traced x = call.self();
  if (x.batch_axis != 0 || call.rank(x) < least_rank || call.rank(x) > most_rank) {
    throw unsupported(
        fmt::format("its input of shape {} is not a batch, with the batch first and then the channels",
                    to_string(call.exported_shape(x))));
  }
  return x;
}

// A setting for [height, width]. A signal is an image of one row, on which the setting is `neutral`.
Shape per_axis(Call& call, const std::string& key, int axes, int64_t neutral, const Shape& fallback = {}) {
  Shape values = call.has(key) ? call.integers(key) : Shape();
  if (values.empty()) return fallback.empty() ? Shape{neutral, neutral} : fallback;
  require_fit(values.size() == 1 || std::ssize(values) == axes, key + " does not have a value for each axis");
  return {axes == 1 ? neutral : values.front(), values.back()};
}

// Applies an op on images to an input with one or two axes after its channels.
void on_images(Call& call, int axes, const std::function<ValueId(ValueId)>& op) {
  const Traced x = batch_first(call, axes + 2, axes + 2);
  if (axes == 2) return call.give(op(x.value), x);
  const Shape in = call.shape(x);
  const ValueId result = op(reshape(call.graph(), x.value, {in[0], in[1], 1, in[2]}));
  const Shape out = call.graph().value(result).shape;
  call.give(reshape(call.graph(), result, {out[0], out[1], out[3]}), x);
}

// The matrix may be a parameter or its transpose. It is [outputs, inputs] if `by_output`, and else the
// reverse.
void translate_dense(Call& call, const char* matrix, bool by_output) {
  const Traced x = call.self();
  call.own_axis(-1, x);
  const ParameterId transposed = call.transposed_parameter(matrix);
  const bool is_transposed = call.graph().has_role(transposed, Parameter::Role::Trained) ||
                             call.graph().has_role(transposed, Parameter::Role::Frozen);
  const LayerWeights layer{is_transposed ? transposed : call.parameter(matrix),
                           call.optional_parameter("bias")};
  call.give(by_output != is_transposed ? linear(call.graph(), x.value, layer)
                                       : transposed_linear(call.graph(), x.value, layer),
            x);
}

void translate_conv(Call& call, int axes) {
  const LayerWeights layer{call.parameter("weight"), call.optional_parameter("bias")};
  const Shape filters = call.graph().parameters()[layer.weight].shape;
  require_fit(std::ssize(filters) == axes + 2, "its filters have the wrong number of axes");
  const Shape kernel{axes == 1 ? 1 : filters[2], filters.back()};
  const Shape stride = per_axis(call, "stride", axes, 1);
  const Shape dilation = per_axis(call, "dilation", axes, 1);
  const bool named = call.has("padding", Argument::Kind::Text);
  const Shape padding = named ? Shape{0, 0} : per_axis(call, "padding", axes, 0);
  const auto sliding = [&](int axis) {
    const bool same = named && call.text("padding", "") == "same";
    const int64_t reach =
        same ? (kernel[axis] - 1) * std::clamp<int64_t>(dilation[axis], 1, kLargestTensor) : 0;
    return Sliding{kernel[axis], padding[axis] + reach / 2, stride[axis], dilation[axis], reach % 2};
  };
  on_images(call, axes, [&](ValueId images) {
    return convolve(call.graph(), images, layer, sliding(0), sliding(1), call.integer("groups", 1));
  });
}

void translate_pool(Call& call, int axes, bool averages) {
  const Shape kernel = per_axis(call, "kernel_size", axes, 1);
  const Shape stride = per_axis(call, "stride", axes, 1, kernel);
  const Shape padding = per_axis(call, "padding", axes, 0);
  const Shape dilation = averages ? Shape{1, 1} : per_axis(call, "dilation", axes, 1);
  const auto sliding = [&](int axis) {
    return Sliding{
        kernel[axis], padding[axis], stride[axis], dilation[axis], 0, call.flag("ceil_mode", false)};
  };
  on_images(call, axes, [&](ValueId images) {
    if (!averages) return max_pool(call.graph(), images, sliding(0), sliding(1));
    const auto divisor =
        static_cast<int>(std::clamp(call.integer("divisor_override", 0), -kLargestTensor, kLargestTensor));
    return average_pool(call.graph(), images, sliding(0), sliding(1),
                        {false, call.flag("count_include_pad", true), divisor});
  });
}

void translate_adaptive_pool(Call& call, int axes, bool averages) {
  const Shape size = per_axis(call, "output_size", axes, 1);
  on_images(call, axes, [&](ValueId images) {
    return (averages ? adaptive_average_pool : adaptive_max_pool)(call.graph(), images, size[0], size[1]);
  });
}

NormSettings norm_settings(Call& call) {
  call.ignore({"cudnn_enabled", "cudnn_enable"});
  return {{call.optional_parameter("weight"), call.optional_parameter("bias")}, call.number("eps", 1e-5F)};
}

void translate_batch_norm(Call& call) {
  const Traced x = batch_first(call, 2, 5);
  NormSettings settings = norm_settings(call);
  settings.running_mean = call.optional_parameter("running_mean");
  settings.running_variance = call.optional_parameter("running_var");
  settings.momentum = call.number("momentum");
  settings.fixed = !call.flag("training", true);
  if (settings.fixed) call.warn(kEvalWarning);
  if (settings.running_mean == kNoParameter) {
    call.warn(
        "a BatchNorm keeps no running statistics, so test scores depend on how the test data is cut into "
        "batches");
  } else if (!settings.fixed && !call.graph().parameters()[settings.running_mean].constant.empty()) {
    throw unsupported("its running statistics are not saved in the state dict");
  }
  call.give(batch_norm(call.graph(), x.value, settings), x);
}

void translate_group_norm(Call& call) {
  const Traced x = batch_first(call, 2, 5);
  call.give(group_norm(call.graph(), x.value, call.integer("num_groups"), norm_settings(call)), x);
}

void translate_instance_norm(Call& call) {
  const Traced x = batch_first(call, 3, 5);
  if (call.has("running_mean") || call.has("running_var")) {
    throw unsupported("InstanceNorm's running statistics are not supported");
  }
  call.ignore({"use_input_stats", "momentum"});
  call.give(group_norm(call.graph(), x.value, call.shape(x)[1], norm_settings(call)), x);
}

void translate_layer_norm(Call& call) {
  const Traced x = call.self();
  const Shape last_axes = call.integers("normalized_shape");
  for (int64_t axis = 1; axis <= std::ssize(last_axes); ++axis) call.own_axis(-axis, x);
  call.give(layer_norm(call.graph(), x.value, last_axes, norm_settings(call)), x);
}

void translate_embedding(Call& call) {
  const Traced indices = call.tensor("indices");
  if (call.flag("scale_grad_by_freq", false)) throw unsupported("scale_grad_by_freq is not supported");
  call.ignore({"sparse"});
  call.give(embedding(call.graph(), indices.value, call.parameter("weight"), call.integer("padding_idx", -1)),
            indices);
}

void translate_dropout(Call& call, bool whole_channels) {
  const float rate = call.number("p");
  if (!call.flag("train", true) && rate != 0) call.warn(kEvalWarning);
  if (!call.flag("train", true) || rate == 0) return call.give_self();
  const Traced x = whole_channels ? batch_first(call, 2, 5) : call.self();
  if (x.batch_axis == kNoAxis) throw unsupported("dropout on weights is not supported");
  if (!whole_channels) return call.give(dropout(call.graph(), x.value, rate), x);
  Shape channels = call.shape(x);
  std::fill(channels.begin() + 2, channels.end(), 1);
  call.give(
      multiply(call.graph(), x.value, dropout(call.graph(), call.scope().constant(channels, 1).value, rate)),
      x);
}

}  // namespace

Translators layer_translators() {
  Translators table{{"linear", [](Call& call) { translate_dense(call, "weight", true); }},
                    {"matmul", [](Call& call) { translate_dense(call, "other", false); }},
                    {"mm", [](Call& call) { translate_dense(call, "mat2", false); }},
                    {"embedding", translate_embedding},
                    {"batch_norm", translate_batch_norm},
                    {"group_norm", translate_group_norm},
                    {"instance_norm", translate_instance_norm},
                    {"layer_norm", translate_layer_norm},
                    {"dropout", [](Call& call) { translate_dropout(call, false); }},
                    {"feature_dropout", [](Call& call) { translate_dropout(call, true); }}};
  for (const int axes : {1, 2}) {
    table[fmt::format("conv{}d", axes)] = [=](Call& call) { translate_conv(call, axes); };
    for (const bool averages : {false, true}) {
      const std::string pool = fmt::format("{}_pool{}d", averages ? "avg" : "max", axes);
      table[pool] = [=](Call& call) { translate_pool(call, axes, averages); };
      table["adaptive_" + pool] = [=](Call& call) { translate_adaptive_pool(call, axes, averages); };
    }
  }
  return table;
}

}  // namespace covey::torch
