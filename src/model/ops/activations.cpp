#include <cmath>
#include <map>

#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

using Function = Pointwise::Function;

#define COVEY_HAS_SLOPE(kind, name, value, slope) std::string_view(#slope) != "0",
constexpr std::array kHasSlope{COVEY_CURVES(COVEY_HAS_SLOPE)};

Curve quickest(const Curve& curve) {
  using Kind = Curve::Kind;
  const std::map<float, Kind> powers{
      {2, Kind::Square}, {3, Kind::Cube}, {0.5, Kind::Sqrt}, {-0.5, Kind::Rsqrt}, {-1, Kind::Reciprocal}};
  const bool is_listed = curve.kind == Kind::Power && !std::isnan(curve.a) && powers.contains(curve.a);
  return is_listed ? Curve{powers.at(curve.a)} : curve;
}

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
  // A ReLU may be fused into its neighbours, which expect a row for each example.
  if (graph.value(input).is_shared) return apply(graph, input, {Curve::Kind::Hardtanh, 0, HUGE_VALF});
  return add_shaped_as(graph, "relu", std::make_shared<Relu>(), input);
}

ValueId apply(Graph& graph, ValueId input, const Curve& curve) {
  if (curve.kind == Curve::Kind::Affine && curve.a == 1 && curve.b == 0) return input;
  auto op = std::make_shared<Apply>();
  op->curve = quickest(curve);
  op->passes_gradient = kHasSlope.at(static_cast<size_t>(curve.kind));
  op->sharing = Op::Sharing::IfAllAre;
  return add_shaped_as(graph, "curve", op, input);
}

ValueId mish(Graph& graph, ValueId input) {
  return multiply(graph, input,
                  apply(graph, apply(graph, input, {Curve::Kind::Softplus, 1, 20}), {Curve::Kind::Tanh}));
}

ValueId selu(Graph& graph, ValueId input) {
  return apply(graph, apply(graph, input, {Curve::Kind::Elu, 1.67326324F}),
               {Curve::Kind::Affine, 1.05070099F});
}

ValueId prelu(Graph& graph, ValueId input, ValueId slopes) {
  const ValueId positive = relu(graph, input);
  return add(graph, positive, multiply(graph, add(graph, input, positive, -1), slopes));
}

ValueId softmax(Graph& graph, ValueId input, int axis, bool logarithm) {
  input = with_strides(graph, input);
  const Value in = graph.value(input);
  auto op = std::make_shared<SoftmaxOp>();
  op->lines.size = static_cast<int>(in.shape[axis]);
  op->lines.inner = std::max(1, static_cast<int>(strides_of(in)[axis]));
  op->lines.outer = in.width() / op->lines.size / op->lines.inner;
  op->lines.logarithm = logarithm;
  op->sharing = Op::Sharing::IfAllAre;
  return add_shaped_as(graph, "softmax", op, input);
}

}  // namespace covey
