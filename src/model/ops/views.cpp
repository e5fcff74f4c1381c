// Ops that give the same elements another shape or another order in memory.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/strided_emit.h"

namespace covey {
namespace {

struct View final : Op {
  void forward(Emitter& out) const override { out.alias(output, inputs[0]); }
  void backward(Emitter& out) const override { out.pass_gradient(inputs[0], out.gradient(output)); }
};

struct ByMode final : Op {
  std::span<const ValueId> inputs_for(bool training) const override { return {&inputs[training ? 0 : 1], 1}; }
  void forward(Emitter& out) const override { out.alias(output, inputs_for(out.training())[0]); }
  void backward(Emitter& out) const override { out.pass_gradient(inputs[0], out.gradient(output)); }
};

ValueId add_view(Graph& graph, ValueId input, const Shape& shape, const Layout& layout,
                 bool passes_gradient = true) {
  auto op = std::make_shared<View>();
  op->inputs = {input};
  op->passes_gradient = passes_gradient;
  op->sharing = Op::Sharing::IfAllAre;
  return graph.add_op("view", op, shape, layout);
}

// A shape under which each of two layouts has a stride for each axis.
struct Rearrangement {
  Shape shape;
  Shape from;
  Shape to;

  static std::optional<Rearrangement> between(const Layout& from, const Layout& to) {
    std::set<int64_t> boundaries{1};
    for (const Layout* layout : {&from, &to}) {
      int64_t count = 1;
      for (const Digit& digit : layout->digits()) boundaries.insert(count *= digit.size);
    }
    Shape shape;
    int64_t previous = 1;
    for (const int64_t boundary : boundaries) {
      if (boundary % previous != 0) return std::nullopt;
      shape.push_back(boundary / std::exchange(previous, boundary));
    }
    return Rearrangement{shape, from.strides(shape).value(), to.strides(shape).value()};
  }

  Map forward(Ref source, Ref target, int64_t source_row) const {
    return make_map(Map::Function::Copy, shape, {target, element_count(shape), to},
                    {source, source_row, from});
  }
  Map backward(Ref source, Ref target) const {
    return Rearrangement{shape, to, from}.forward(source, target, element_count(shape));
  }
};

struct Arrange final : Op {
  Rearrangement move;

  void forward(Emitter& out) const override {
    out.emit(move.forward(out.value(inputs[0]), out.value(output), element_count(move.shape)));
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(move.backward(gradient, out.new_gradient(inputs[0])));
  }
};

// The parameter's layout is read only now, since a later op may have demanded one.
struct ParameterValue final : Op {
  Rearrangement move(const Graph& graph) const {
    return Rearrangement::between(graph.parameter(parameters[0]).layout(), graph.value(output).layout)
        .value();
  }

  void forward(Emitter& out) const override {
    const Rearrangement order = move(out.graph());
    if (order.from == order.to && out.graph().has_role(parameters[0], Parameter::Role::Frozen)) {
      return out.alias_weights(output, parameters[0]);
    }
    out.emit(order.forward(out.weights(parameters[0]), out.value(output), 0));
  }

  void backward(Emitter& out) const override {
    if (!out.trains(parameters[0])) return;
    const Ref gradient = out.gradient(output);
    const Emitter::WeightGradient target = out.weight_gradient(parameters[0]);
    Map copy = move(out.graph()).backward(gradient, target.ref);
    if (target.adds) {
      copy.function = Map::Function::Add;
      copy.other = copy.out;
    }
    out.emit(copy);
  }
};

}  // namespace

void require_fit(bool fits, const std::string& problem) {
  if (!fits) {
    throw bad_input("model: " + problem,
                    "check the model against the data's shape, which `covey data` shows");
  }
}

ValueId reshape(Graph& graph, ValueId input, const Shape& shape) {
  const Value in = graph.value(input);
  require_fit(element_count(shape) == in.width(),
              fmt::format("shape {} cannot be viewed as {}", to_string(in.shape), to_string(shape)));
  return shape == in.shape ? input : add_view(graph, input, shape, in.layout);
}

ValueId permute(Graph& graph, ValueId input, const std::vector<int>& order) {
  if (!graph.value(input).layout.split(graph.value(input).shape)) input = with_strides(graph, input);
  const Value in = graph.value(input);
  const std::vector<Digits> axes = in.layout.split(in.shape).value();
  Shape shape;
  Digits digits;
  for (const int axis : order) {
    shape.push_back(in.shape[axis]);
    digits.insert(digits.end(), axes[axis].begin(), axes[axis].end());
  }
  return add_view(graph, input, shape, Layout(digits));
}

ValueId detach(Graph& graph, ValueId input) {
  return add_view(graph, input, graph.value(input).shape, graph.value(input).layout, false);
}

ValueId by_mode(Graph& graph, ValueId training, ValueId evaluation) {
  const Value in = graph.value(training);
  require_fit(graph.value(evaluation).shape == in.shape, "a result has another shape in evaluation");
  auto op = std::make_shared<ByMode>();
  op->inputs = {training, detach(graph, arrange(graph, evaluation, in.layout))};
  op->sharing = Op::Sharing::IfAllAre;
  return graph.add_op("by_mode", op, in.shape, in.layout);
}

ValueId arrange(Graph& graph, ValueId input, const Layout& layout) {
  const Value in = graph.value(input);
  if (in.layout == layout) return input;
  const std::optional<Rearrangement> move = Rearrangement::between(in.layout, layout);
  // Any layout can be reached from row-major order.
  if (!move) return arrange(graph, arrange(graph, input, Layout::row_major(in.shape)), layout);
  auto op = std::make_shared<Arrange>();
  op->inputs = {input};
  op->move = *move;
  op->sharing = Op::Sharing::IfAllAre;
  return graph.add_op("arrange", op, in.shape, layout);
}

ValueId with_strides(Graph& graph, ValueId input) {
  const Value in = graph.value(input);
  return in.layout.strides(in.shape) ? input : arrange(graph, input, Layout::row_major(in.shape));
}

ValueId constant(Graph& graph, const Shape& shape, std::vector<float> values) {
  return parameter_value(graph, graph.add_constant(shape, std::move(values)));
}

ValueId filled(Graph& graph, const Shape& shape, float value) {
  return expand(graph, constant(graph, Shape(shape.size(), 1), {value}), shape);
}

ValueId parameter_value(Graph& graph, ParameterId parameter) {
  if (const std::optional<ValueId> source = graph.parameter(parameter).source) return *source;
  auto op = std::make_shared<ParameterValue>();
  op->parameters = {parameter};
  op->sharing = Op::Sharing::IfAllAre;
  const Shape shape = graph.parameter(parameter).shape;
  return graph.add_op("parameter", op, shape, Layout::row_major(shape));
}

}  // namespace covey
