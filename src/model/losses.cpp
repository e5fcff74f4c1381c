#include "model/losses.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/portable.h"
#include "model/emitter.h"

namespace covey {
namespace {

struct LabelLossOp final : Op {
  LabelLoss form;

  void emit(Emitter& out, Ref gradient, Ref target) const {
    LabelLoss loss = form;
    loss.logits = out.value(inputs[0]);
    loss.labels = out.value(inputs[1]);
    loss.weights = out.weights(parameters[0]);
    loss.gradient = gradient;
    loss.out = target;
    out.emit(loss);
  }

  void forward(Emitter& out) const override { emit(out, {}, out.value(output)); }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    emit(out, gradient, out.new_gradient(inputs[0]));
  }
};

// Over the batch, and all axes but the last.
ValueId total_of(Graph& graph, ValueId tallied) {
  std::vector<int> axes(graph.value(tallied).shape.size() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return sum_examples(graph, reshape(graph, sum(graph, tallied, axes, false), {kTalliedCount}), false);
}

// Through views that keep its rows.
const DenseCall* dense_call_behind(const Graph& graph, ValueId logits) {
  const int64_t classes = graph.value(logits).shape.back();
  for (auto op = graph.ops().rbegin(); op != graph.ops().rend(); ++op) {
    if ((*op)->output != logits) continue;
    const Value value = graph.value(logits);
    if (value.shape.empty() || value.shape.back() != classes ||
        value.layout != Layout::row_major(value.shape))
      break;
    if (const DenseCall* call = graph.dense_call(logits))
      return graph.parameter(call->layer.weight).shape.size() == 2 ? call : nullptr;
    if ((*op)->kind != "view" || !(*op)->passes_gradient) break;
    logits = (*op)->inputs[0];
  }
  return nullptr;
}

// Of all the batch's labels, which are one row for each example.
ValueId weight_of_labels(Graph& graph, ValueId labels, const LabelRules& rules) {
  ValueId weights = pair(graph, Pairing::Unequal, labels, filled(graph, {1}, rules.ignored));
  if (rules.weights != kNoParameter) {
    const ValueId classes = pair(graph, Pairing::KeepIf, labels, weights);
    weights = multiply(graph, weights, take(graph, parameter_value(graph, rules.weights), 0, classes));
  }
  return sum_examples(graph, sum(graph, weights, {0}, false), false);
}

}  // namespace

ValueId as_divisor(Graph& graph, ValueId total_weight) {
  return apply(graph, total_weight, {Curve::Kind::Clamp, 1e-20F, HUGE_VALF});
}

ValueId label_loss(Graph& graph, ValueId logits, ValueId labels, const LabelRules& rules) {
  Shape shape = graph.value(logits).shape;
  const Shape positions = graph.value(labels).shape;
  require_fit(!shape.empty() && Shape(shape.begin(), shape.end() - 1) == positions,
              fmt::format("labels of shape {} do not fit logits of shape {}", to_string(positions),
                          to_string(shape)));
  const Shape classes{shape.back()};
  require_fit(rules.weights == kNoParameter || (graph.parameter(rules.weights).shape == classes &&
                                                !graph.has_role(rules.weights, Parameter::Role::Trained)),
              fmt::format("the loss needs a fixed weight for each of {} classes", classes[0]));
  auto op = std::make_shared<LabelLossOp>();
  op->inputs = {arrange(graph, logits, Layout::row_major(shape)),
                arrange(graph, detach(graph, labels), Layout::row_major(positions))};
  op->parameters = {rules.weights};
  op->sharing = Op::Sharing::IfAllAre;
  op->form = {{},
              static_cast<int>(element_count(positions)),
              static_cast<int>(classes[0]),
              rules.smoothing,
              rules.ignored};
  shape.back() = kTalliedCount;
  return graph.add_op("label_loss", op, shape, Layout::row_major(shape));
}

Objective mean_of_tallies(Graph& graph, ValueId tallied) {
  const ValueId total = total_of(graph, tallied);
  const ValueId weight = as_divisor(graph, detach(graph, slice(graph, total, 0, kLossWeight, 1)));
  return {pair(graph, Pairing::Divide, slice(graph, total, 0, kLossSum, 1), weight), total};
}

Objective cross_entropy(Graph& graph, ValueId logits, ValueId labels, const LabelRules& rules, int batch) {
  // With fewer rows, the time would go into reading the layer's weights again.
  constexpr int64_t kLeastRows = 128;
  constexpr int64_t kMostLogits = 1 << 22;
  constexpr int64_t kMostParts = 256;
  const int64_t positions = graph.value(labels).width();
  const int64_t rows = std::max(kLeastRows, kMostLogits / graph.value(logits).shape.back());
  const int64_t parts = std::min({ceil_div(positions * batch, rows), positions, kMostParts});
  const DenseCall* found = parts > 1 ? dense_call_behind(graph, logits) : nullptr;
  if (found == nullptr) return mean_of_tallies(graph, label_loss(graph, logits, labels, rules));

  const DenseCall head = *found;
  const ValueId features =
      with_strides(graph, reshape(graph, head.input, {positions, graph.value(head.input).shape.back()}));
  labels = reshape(graph, labels, {positions});
  const ValueId divisor = as_divisor(graph, weight_of_labels(graph, labels, rules));
  Objective objective;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t start = positions * part / parts;
    const int64_t count = positions * (part + 1) / parts - start;
    const ValueId first = graph.value_count();
    const ValueId own = (head.is_transposed ? transposed_linear : linear)(
        graph, slice(graph, features, 0, start, count), head.layer);
    const ValueId total =
        total_of(graph, label_loss(graph, own, slice(graph, labels, 0, start, count), rules));
    objective.loss = pair(graph, Pairing::Divide, slice(graph, total, 0, kLossSum, 1), divisor);
    objective.tallies = part == 0 ? total : add(graph, objective.tallies, total);
    if (part + 1 < parts) objective.earlier_parts.push_back({first, objective.loss});
  }
  return objective;
}

ValueId binary_loss(Graph& graph, ValueId logits, ValueId targets, std::optional<ValueId> positive_weight) {
  const ValueId negated = apply(graph, logits, {Curve::Kind::Affine, -1});
  const ValueId of_zero = multiply(graph, apply(graph, negated, {Curve::Kind::LogSigmoid}),
                                   apply(graph, targets, {Curve::Kind::Affine, 1, -1}));
  const ValueId of_one = multiply(graph, apply(graph, logits, {Curve::Kind::LogSigmoid}), targets);
  return add(graph, of_zero, positive_weight ? multiply(graph, of_one, *positive_weight) : of_one, -1);
}

Objective weighted_binary_objective(Graph& graph, ValueId logits, ValueId targets, float positive_weight) {
  const Shape column{graph.value(logits).width(), 1};
  logits = reshape(graph, logits, column);
  targets = reshape(graph, targets, column);
  const auto is_above = [&](ValueId values, float bound) {
    return pair(graph, Pairing::Greater, values, filled(graph, {1, 1}, bound));
  };
  const ValueId losses = binary_loss(graph, logits, targets, filled(graph, {1, 1}, positive_weight));
  const ValueId hits = pair(graph, Pairing::Equal, is_above(logits, 0), is_above(targets, 0.5F));
  const ValueId ones = filled(graph, column, 1);
  return mean_of_tallies(graph, concatenate(graph, {losses, ones, hits, ones}, 1));
}

Objective squared_error_objective(Graph& graph, ValueId outputs, ValueId targets) {
  const Shape column{graph.value(outputs).width(), 1};
  const ValueId errors = add(graph, reshape(graph, outputs, column), reshape(graph, targets, column), -1);
  const ValueId zeros = filled(graph, column, 0);
  return mean_of_tallies(
      graph,
      concatenate(graph, {multiply(graph, errors, errors), filled(graph, column, 1), zeros, zeros}, 1));
}

Objective objective_of(Graph& graph, ValueId loss, std::optional<ValueId> scored) {
  loss = reshape(graph, loss, {1});
  // An op that cannot be shared has left a copy with each example.
  if (!graph.value(loss).is_shared) loss = sum_examples(graph, loss, true);
  const ValueId examples = batch_size(graph, {1});
  const ValueId hits =
      scored ? slice(graph, total_of(graph, detach(graph, *scored)), 0, kHits, 2) : filled(graph, {2}, 0);
  return {loss, concatenate(graph, {multiply(graph, detach(graph, loss), examples), examples, hits}, 0)};
}

}  // namespace covey
