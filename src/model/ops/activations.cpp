#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

using Function = Pointwise::Function;

struct Relu final : Op {
  void forward(Emitter& out) const override {
    out.emit(Pointwise{
        Function::Relu, out.value(inputs[0]), {}, out.value(output), out.graph().value(output).width()});
  }

  // Gating by the output leaves the input unused, so the layer before can absorb this op.
  void backward(Emitter& out) const override {
    out.emit(Pointwise{Function::Gate, out.gradient(output), out.value(output), out.new_gradient(inputs[0]),
                       out.graph().value(output).width()});
  }
};

struct Apply final : Op {
  Curve curve;

  void forward(Emitter& out) const override {
    out.emit(Pointwise{Function::Curve,
                       out.value(inputs[0]),
                       {},
                       out.value(output),
                       out.graph().value(output).width(),
                       0,
                       0,
                       curve});
  }

  void backward(Emitter& out) const override {
    out.emit(Pointwise{Function::Slope, out.gradient(output), out.value(inputs[0]),
                       out.new_gradient(inputs[0]), out.graph().value(output).width(), 0, 0, curve});
  }
};

struct SoftmaxOp final : Op {
  Softmax lines;

  void emit(Emitter& out, Ref in, Ref result, Ref target) const {
    out.emit(Softmax{{}, lines.outer, lines.size, lines.inner, lines.logarithm, in, result, target});
  }

  void forward(Emitter& out) const override { emit(out, out.value(inputs[0]), {}, out.value(output)); }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    emit(out, gradient, out.value(output), out.new_gradient(inputs[0]));
  }
};

ValueId add_shaped_as(Graph& graph, std::string_view kind, const std::shared_ptr<Op>& op, ValueId input) {
  op->inputs = {input};
  return graph.add_op(kind, op, graph.value(input).shape, graph.value(input).layout);
}

}  // namespace

ValueId relu(Graph& graph, ValueId input) {
  return add_shaped_as(graph, "relu", std::make_shared<Relu>(), input);
}

ValueId apply(Graph& graph, ValueId input, const Curve& curve) {
  auto op = std::make_shared<Apply>();
  op->curve = curve;
  op->passes_gradient = curve.kind != Curve::Kind::Truncate;
  return add_shaped_as(graph, "curve", op, input);
}

ValueId softmax(Graph& graph, ValueId input, int axis, bool logarithm) {
  input = with_strides(graph, input);
  const Value in = graph.value(input);
  auto op = std::make_shared<SoftmaxOp>();
  op->lines.size = static_cast<int>(in.shape[axis]);
  op->lines.inner = std::max(1, static_cast<int>(strides_of(in)[axis]));
  op->lines.outer = in.width() / op->lines.size / op->lines.inner;
  op->lines.logarithm = logarithm;
  return add_shaped_as(graph, "softmax", op, input);
}

}  // namespace covey
