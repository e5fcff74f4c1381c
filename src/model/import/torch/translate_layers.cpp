// Norms, embeddings and dropout.
#include <algorithm>
#include <cfloat>

#include "model/import/torch/call.h"

namespace covey::torch {
namespace {

NormSettings norm_settings(Call& call) {
  call.ignore({"cudnn_enabled", "cudnn_enable"});
  return {{call.optional_parameter("weight"), call.optional_parameter("bias")}, call.number("eps", 1e-5F)};
}

// As timm standardises a layer's weights. It is arithmetic, so that it runs once for the batch.
void standardize_weights(Call& call) {
  call.ignore({"cudnn_enabled", "momentum", "training"});
  const Traced x = call.self();
  std::set<int> axes = call.all_axes(x);
  axes.erase(Call::axis(1, call.rank(x)));
  const auto by_channel = [&](const char* key) {
    Shape shape(call.rank(x), 1);
    shape[1] = call.shape(x)[1];
    return Traced{reshape(call.graph(), call.tensor(key).value, shape)};
  };
  const Traced distances = call.plus(x, call.summed(x, axes, true, true), -1);
  const Traced variance = call.summed(call.curved(distances, {Curve::Kind::Square}), axes, true, true);
  Traced scale = call.curved(call.scaled(variance, 1, call.number("eps")), {Curve::Kind::Rsqrt});
  if (call.has("weight")) scale = call.times(scale, by_channel("weight"));
  const Traced result = call.times(distances, scale);
  call.give(call.has("bias") ? call.plus(result, by_channel("bias")) : result);
}

void translate_batch_norm(Call& call) {
  if (call.self().batch_axis == kNoAxis && !call.has("running_mean")) return standardize_weights(call);
  const Traced x = batch_first(call, 2, 5);
  NormSettings settings = norm_settings(call);
  settings.running_mean = call.optional_parameter("running_mean");
  settings.running_variance = call.optional_parameter("running_var");
  settings.momentum = call.number("momentum");
  settings.fixed = !is_training(call, "training");
  const auto is_saved = [&](ParameterId id) {
    return id == kNoParameter ||
           (call.graph().parameter(id).constant.empty() && !call.graph().parameter(id).source);
  };
  if (settings.running_mean == kNoParameter) {
    call.warn(
        "a BatchNorm keeps no running statistics, so test scores depend on how the test data is cut into "
        "batches");
  } else if (!settings.fixed && !(is_saved(settings.running_mean) && is_saved(settings.running_variance))) {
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

void translate_rms_norm(Call& call) {
  const Traced x = call.self();
  std::set<int> axes;
  for (int64_t axis = 1; axis <= std::ssize(call.integers("normalized_shape")); ++axis)
    axes.insert(call.own_axis(-axis, x));
  const Traced squares = call.summed(call.curved(x, {Curve::Kind::Square}), axes, true, true);
  const Traced result = call.times(
      x, call.curved(call.scaled(squares, 1, call.number("eps", FLT_EPSILON)), {Curve::Kind::Rsqrt}));
  call.give(call.has("weight") ? call.times(result, call.tensor("weight")) : result);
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
  call.ignore({"train"});
  if (rate == 0 || !is_training(call, "train")) return call.give_self();
  const Traced x = whole_channels ? batch_first(call, 2, 5) : call.self();
  if (x.batch_axis == kNoAxis) throw unsupported("dropout on weights is not supported");
  if (!whole_channels) return call.give(dropout(call.graph(), x.value, rate), x);
  Shape channels = call.shape(x);
  std::fill(channels.begin() + 2, channels.end(), 1);
  call.give(multiply(call.graph(), x.value, dropout(call.graph(), filled(call.graph(), channels, 1), rate)),
            x);
}

void translate_by_mode(Call& call) {
  const Traced trained = call.tensor("training");
  const Traced evaluated = call.tensor("evaluation");
  if (trained.batch_axis != evaluated.batch_axis)
    throw unsupported("a result has its batch elsewhere in evaluation");
  Traced result{
      by_mode(call.graph(), trained.value, evaluated.value), trained.batch_axis, {}, trained.is_softmax};
  if (trained.logits && evaluated.logits)
    result.logits = by_mode(call.graph(), *trained.logits, *evaluated.logits);
  if (call.scope().holds_probabilities(trained.value)) call.scope().mark_probabilities(result.value);
  call.give(result);
}

}  // namespace

Traced batch_first(Call& call, int least_rank, int most_rank) {
  const Traced x = call.self();
  if (x.batch_axis != 0 || call.rank(x) < least_rank || call.rank(x) > most_rank) {
    throw unsupported(
        fmt::format("its input of shape {} is not a batch, with the batch first and then the channels",
                    to_string(call.exported_shape(x))));
  }
  return x;
}

bool is_training(Call& call, const std::string& flag) {
  if (call.flag(flag, true)) return true;
  call.warn(kEvalModeWarning);
  return false;
}

Translators layer_translators() {
  return {{"by_mode", translate_by_mode},
          {"rms_norm", translate_rms_norm},
          {"embedding", translate_embedding},
          {"batch_norm", translate_batch_norm},
          {"group_norm", translate_group_norm},
          {"instance_norm", translate_instance_norm},
          {"layer_norm", translate_layer_norm},
          {"dropout", [](Call& call) { translate_dropout(call, false); }},
          {"feature_dropout", [](Call& call) { translate_dropout(call, true); }}};
}

}  // namespace covey::torch
