#include <cmath>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

struct AttentionOp final : Op {
  AttentionInputs form;

  AttentionInputs read(Emitter& out) const {
    AttentionInputs in = form;
    if (!out.training()) in.dropout = 0;
    in.query = out.value(inputs[0]);
    in.key = out.value(inputs[1]);
    in.value = out.value(inputs[2]);
    if (inputs.size() > 3) in.mask.ref = out.value(inputs[3]);
    return in;
  }

  void forward(Emitter& out) const override {
    out.saved(output) = {out.temporary(int64_t{2} * form.heads * form.queries)};
    out.emit(Attention{{}, read(out), out.value(output), out.saved(output)[0]});
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(AttentionGradient{{},
                               read(out),
                               out.value(output),
                               out.saved(output)[0],
                               gradient,
                               out.new_gradient(inputs[0]),
                               out.new_gradient(inputs[1]),
                               out.new_gradient(inputs[2])});
  }
};

Layout by_position(const Shape& shape) {
  return Layout::in_order(shape, {1, 0, 2});
}

// For a mask that is trained, such as a bias by relative position, whose gradient is as large as the scores.
ValueId attend_by_scores(Graph& graph, ValueId query, ValueId key, ValueId value,
                         const AttentionSettings& settings) {
  const auto with_axis = [&](ValueId id, int axis) {
    Shape shape = graph.value(id).shape;
    shape.insert(shape.begin() + axis, 1);
    return reshape(graph, id, shape);
  };
  const Shape queries = graph.value(query).shape;
  const Shape values = graph.value(value).shape;
  const Shape shape{queries[0], queries[1], values[1]};
  ValueId scores = reshape(graph, contract(graph, with_axis(query, 2), with_axis(key, 1), {3}), shape);
  scores = add(graph, apply(graph, scores, {Curve::Kind::Affine, settings.scale}), settings.mask.value());
  const ValueId chances = softmax(graph, arrange(graph, scores, Layout::row_major(shape)), 2, false);
  const ValueId kept = dropout(graph, chances, settings.dropout);
  return reshape(graph, contract(graph, with_axis(kept, 3), with_axis(value, 1), {2}),
                 {queries[0], queries[1], values[2]});
}

}  // namespace

ValueId attend(Graph& graph, ValueId query, ValueId key, ValueId value, const AttentionSettings& settings) {
  const Shape queries = graph.value(query).shape;
  const Shape keys = graph.value(key).shape;
  const Shape values = graph.value(value).shape;
  require_fit(keys == Shape{queries[0], values[1], queries[2]} && values[0] == queries[0],
              fmt::format("queries {}, keys {} and values {} do not fit each other", to_string(queries),
                          to_string(keys), to_string(values)));
  require_fit(settings.dropout >= 0 && settings.dropout < 1,
              fmt::format("a dropout rate must be at least 0 and below 1, and is {}", settings.dropout));
  const Shape scores{queries[0], queries[1], keys[1]};
  auto op = std::make_shared<AttentionOp>();
  op->sharing = Op::Sharing::Mixed;
  op->form = {static_cast<int>(queries[0]),
              static_cast<int>(queries[1]),
              static_cast<int>(keys[1]),
              static_cast<int>(queries[2]),
              static_cast<int>(values[2]),
              settings.scale,
              settings.is_causal,
              settings.dropout,
              graph.dropouts()};
  op->dropouts = settings.dropout > 0 ? 1 : 0;
  for (const ValueId input : {query, key, value}) {
    op->inputs.push_back(
        for_each_example(graph, arrange(graph, input, by_position(graph.value(input).shape))));
  }
  if (settings.mask) {
    const Value mask = graph.value(op->inputs.emplace_back(with_strides(graph, *settings.mask)));
    for (size_t axis = 0; axis < scores.size(); ++axis) {
      require_fit(mask.shape[axis] == 1 || mask.shape[axis] == scores[axis],
                  fmt::format("a mask of shape {} does not fit scores of shape {}", to_string(mask.shape),
                              to_string(scores)));
    }
    if (mask.depends_on_weights) {
      require_fit(!settings.is_causal, "attention cannot be causal and have a trained mask too");
      return attend_by_scores(graph, query, key, value, settings);
    }
    const Shape strides = strides_of(mask);
    op->form.mask = {{},
                     settings.mask_is_boolean,
                     mask.is_shared ? 0 : mask.width(),
                     static_cast<int>(strides[0]),
                     static_cast<int>(strides[1]),
                     static_cast<int>(strides[2])};
  }
  const Shape shape{queries[0], queries[1], values[2]};
  require_indexable(shape, "an activation");
  return graph.add_op("attention", op, shape, by_position(shape));
}

}  // namespace covey
