// Adding and multiplying with broadcasting, and sums over axes.
#include <algorithm>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

// Emits `to` = `scale` times `from`, summed over the axes that only `from` has, and repeated over those that
// only `to` has. One of the two has them all.
void emit_scaled(Emitter& out, Ref from, const Value& source, Ref to, const Value& target, float scale) {
  if (source.width() > target.width()) {
    return out.emit(make_reduce(source.shape, access(to, target), access(from, source), scale));
  }
  Map copy = make_map(Map::Function::Copy, target.shape, access(to, target), access(from, source));
  copy.constant = scale;
  out.emit(copy);
}

// Contributes `scale` times `gradient`, which is laid out as `like`, to the input's gradient.
void contribute(Emitter& out, ValueId input, Ref gradient, const Value& like, float scale) {
  const Value in = out.graph().value(input);
  if (scale == 1 && in.layout == like.layout) return out.pass_gradient(input, gradient);
  emit_scaled(out, gradient, like, out.new_gradient(input), in, scale);
}

// A sum or an expansion. Each is the other's gradient.
struct Resize final : Op {
  float scale = 1;

  void forward(Emitter& out) const override {
    emit_scaled(out, out.value(inputs[0]), out.graph().value(inputs[0]), out.value(output),
                out.graph().value(output), scale);
  }
  void backward(Emitter& out) const override {
    contribute(out, inputs[0], out.gradient(output), out.graph().value(output), scale);
  }
};

struct Binary final : Op {
  Map::Function function = Map::Function::Add;
  float right_factor = 1;

  Access input(Emitter& out, size_t side) const {
    return access(out.value(inputs[side]), out.graph().value(inputs[side]));
  }

  void forward(Emitter& out) const override {
    const Value result = out.graph().value(output);
    Map map =
        make_map(function, result.shape, access(out.value(output), result), input(out, 0), input(out, 1));
    map.constant = right_factor;
    out.emit(map);
  }

  void backward(Emitter& out) const override {
    const Value result = out.graph().value(output);
    const Ref gradient = out.gradient(output);
    for (size_t side = 0; side < 2; ++side) {
      if (!out.needs_gradient(inputs[side])) continue;
      Ref share = gradient;
      if (function == Map::Function::Multiply) {
        share = out.temporary(result.width());
        out.emit(make_map(function, result.shape, access(share, result), access(gradient, result),
                          input(out, 1 - side)));
      }
      contribute(out, inputs[side], share, result, side == 1 ? right_factor : 1);
    }
  }
};

Shape broadcast(Shape left, const Shape& right) {
  const std::string problem =
      fmt::format("shapes {} and {} do not broadcast", to_string(left), to_string(right));
  require_fit(left.size() == right.size(), problem);
  for (size_t axis = 0; axis < left.size(); ++axis) {
    require_fit(left[axis] == right[axis] || left[axis] == 1 || right[axis] == 1, problem);
    left[axis] = std::max(left[axis], right[axis]);
  }
  return left;
}

ValueId add_binary(Graph& graph, std::string_view kind, Map::Function function, ValueId left, ValueId right,
                   float right_factor) {
  auto op = std::make_shared<Binary>();
  op->function = function;
  op->right_factor = right_factor;
  op->inputs = {with_strides(graph, left), with_strides(graph, right)};
  const Value first = graph.value(op->inputs[0]);
  const Value second = graph.value(op->inputs[1]);
  const Shape shape = broadcast(first.shape, second.shape);
  return graph.add_op(kind, op, shape, layout_like(first.width() >= second.width() ? first : second, shape));
}

ValueId add_resize(Graph& graph, std::string_view kind, ValueId input, const Shape& shape, float scale) {
  if (shape == graph.value(input).shape) return input;
  auto op = std::make_shared<Resize>();
  op->inputs = {with_strides(graph, input)};
  op->scale = scale;
  return graph.add_op(kind, op, shape, layout_like(graph.value(op->inputs[0]), shape));
}

}  // namespace

ValueId add(Graph& graph, ValueId left, ValueId right, float right_factor) {
  return add_binary(graph, "add", Map::Function::Add, left, right, right_factor);
}

ValueId multiply(Graph& graph, ValueId left, ValueId right) {
  return add_binary(graph, "multiply", Map::Function::Multiply, left, right, 1);
}

ValueId expand(Graph& graph, ValueId input, const Shape& shape) {
  const Shape in = graph.value(input).shape;
  require_fit(broadcast(in, shape) == shape,
              fmt::format("shape {} cannot be expanded to {}", to_string(in), to_string(shape)));
  return add_resize(graph, "expand", input, shape, 1);
}

ValueId sum(Graph& graph, ValueId input, const std::vector<int>& axes, bool mean) {
  Shape shape = graph.value(input).shape;
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(std::exchange(shape[axis], 1));
  return add_resize(graph, "sum", input, shape, mean ? static_cast<float>(1 / count) : 1);
}

}  // namespace covey
