#include <cmath>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct Norm final : Op {
  NormShape shape;
  NormSettings settings;

  int64_t cells() const { return int64_t{shape.images.size} * shape.channels; }

  bool measures(const Emitter& out) const {
    return settings.running_mean == kNoParameter || (out.training() && !settings.fixed);
  }

  Standardised input(Emitter& out) const {
    return {out.value(inputs[0]), out.saved(output)[0], out.saved(output)[1]};
  }

  void forward(Emitter& out) const override {
    out.saved(output) = {out.temporary(cells()), out.temporary(cells())};
    const Standardised in = input(out);
    // A cell of one pixel is its own mean.
    Ref means = measures(out) ? in.values : Ref();
    Ref variances;
    if (measures(out) && shape.pixels > 1) {
      means = out.temporary(cells());
      variances = out.temporary(cells());
      out.emit(CellMoments{{}, shape, in.values, means, variances});
    }
    out.emit(PoolMoments{{},
                         shape,
                         settings.epsilon,
                         settings.least_deviation,
                         settings.momentum,
                         means,
                         variances,
                         out.weights(settings.running_mean),
                         out.weights(settings.running_variance),
                         in.centres,
                         in.scales,
                         settings.keeps_biased_variance});
    out.emit(Normalize{{},
                       shape,
                       in,
                       out.weights(settings.layer.weight),
                       out.weights(settings.layer.bias),
                       out.value(output)});
  }

  void backward(Emitter& out) const override {
    const Standardised in = input(out);
    const Ref gradient = out.gradient(output);
    const Ref weight = out.weights(settings.layer.weight);
    const Ref bias_shares = out.temporary(cells());
    const Ref weight_shares = out.temporary(cells());
    out.emit(CellGradients{{}, shape, in, gradient, bias_shares, weight_shares});
    if (out.needs_gradient(inputs[0])) {
      Ref shifts;
      Ref slopes;
      if (measures(out)) {
        shifts = out.temporary(cells());
        slopes = out.temporary(cells());
        out.emit(PoolGradients{{}, shape, weight, bias_shares, weight_shares, shifts, slopes});
      }
      out.emit(
          NormalizeGradient{{}, shape, in, gradient, weight, shifts, slopes, out.new_gradient(inputs[0])});
    }
    out.sum_rows_into(settings.layer.weight, weight_shares, shape.images);
    out.sum_rows_into(settings.layer.bias, bias_shares, shape.images);
  }
};

// `cells` is the input's shape as [images, channels, pixels].
ValueId add_norm(Graph& graph, ValueId input, const Shape& cells, int64_t group,
                 const NormSettings& settings) {
  auto op = std::make_shared<Norm>();
  op->parameters = {settings.layer.weight, settings.layer.bias, settings.running_mean,
                    settings.running_variance};
  for (const ParameterId id : op->parameters) {
    require_fit(id == kNoParameter || (element_count(graph.parameter(id).shape) == cells[1] &&
                                       graph.demand_layout(id, Layout::row_major({cells[1]}))),
                fmt::format("a norm's tensors do not fit its {} channels", cells[1]));
  }
  const Layout layout = Layout::in_order(cells, {0, 2, 1});
  op->inputs = {arrange(graph, input, layout)};
  op->shape = {per_row(cells[0]), static_cast<int>(cells[2]), static_cast<int>(cells[1]),
               static_cast<int>(group)};
  op->settings = settings;
  op->updates_state = settings.running_mean != kNoParameter && !settings.fixed;
  op->pools_batch = group == 0 && !settings.fixed;
  // One value has no unbiased variance.
  if (group == 0 && !settings.fixed && !settings.keeps_biased_variance && cells[0] * cells[2] == 1)
    op->least_batch = 2;
  return graph.add_op("norm", op, graph.value(input).shape, layout);
}

Shape cells_of(const Value& in) {
  require_fit(in.shape.size() >= 2,
              fmt::format("a norm's input of shape {} has no channels", to_string(in.shape)));
  return {in.shape[0], in.shape[1], in.width() / in.shape[0] / in.shape[1]};
}

}  // namespace

ValueId batch_norm(Graph& graph, ValueId input, const NormSettings& settings) {
  const bool has_statistics = settings.running_mean != kNoParameter;
  require_fit(
      has_statistics == (settings.running_variance != kNoParameter) && (has_statistics || !settings.fixed),
      "a BatchNorm lacks its running statistics");
  for (const ParameterId id : {settings.running_mean, settings.running_variance}) {
    require_fit(!graph.has_role(id, Parameter::Role::Trained),
                "a BatchNorm's running statistics need no gradient");
    if (has_statistics && !settings.fixed) graph.parameter(id).role = Parameter::Role::Statistic;
  }
  return add_norm(graph, input, cells_of(graph.value(input)), 0, settings);
}

ValueId group_norm(Graph& graph, ValueId input, int64_t groups, const NormSettings& settings) {
  const Shape cells = cells_of(graph.value(input));
  require_fit(groups >= 1 && cells[1] % groups == 0,
              fmt::format("{} channels cannot be cut into {} groups", cells[1], groups));
  return add_norm(graph, input, cells, cells[1] / groups, settings);
}

ValueId standardize(Graph& graph, ValueId input) {
  const Value in = graph.value(input);
  const int64_t channels = in.shape.at(0);
  return add_norm(graph, input, {1, channels, in.width() / channels}, channels,
                  {.least_deviation = 1 / std::sqrt(static_cast<float>(in.width()))});
}

ValueId layer_norm(Graph& graph, ValueId input, const Shape& last_axes, const NormSettings& settings) {
  const Value in = graph.value(input);
  require_fit(
      last_axes.size() <= in.shape.size() &&
          std::equal(last_axes.rbegin(), last_axes.rend(), in.shape.rbegin()),
      fmt::format("a LayerNorm over {} does not fit shape {}", to_string(last_axes), to_string(in.shape)));
  const int64_t features = element_count(last_axes);
  return add_norm(graph, input, {in.width() / features, features, 1}, features, settings);
}

}  // namespace covey
