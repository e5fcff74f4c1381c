// Functions of two tensors, with broadcasting, and sums over axes.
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
  Value in = out.graph().value(input);
  const bool is_as_is = scale == 1 && in.layout == like.layout;
  if (in.is_shared == like.is_shared) {
    return is_as_is ? out.pass_gradient(input, gradient)
                    : emit_scaled(out, gradient, like, out.new_gradient(input), in, scale);
  }
  in.is_shared = false;
  const Ref shares = is_as_is ? gradient : out.temporary(in.width());
  if (!is_as_is) emit_scaled(out, gradient, like, shares, in, scale);
  out.sum_rows(shares, per_row(), in.width(), {out.new_gradient(input)});
}

Access input_of(Emitter& out, const Op& op, size_t side) {
  return access(out.value(op.inputs[side]), out.graph().value(op.inputs[side]));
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

  Access input(Emitter& out, size_t side) const { return input_of(out, *this, side); }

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

#define COVEY_HAS_GRADIENTS(kind, name, value, left, right) \
  std::array{std::string_view(#left) != "0", std::string_view(#right) != "0"},
constexpr std::array kHasGradient{COVEY_PAIRINGS(COVEY_HAS_GRADIENTS)};

struct PairOp final : Op {
  Pairing pairing = Pairing::Divide;

  Pair into(Emitter& out, Ref target) const {
    const Value result = out.graph().value(output);
    return make_pair(pairing, result.shape, access(target, result), input_of(out, *this, 0),
                     input_of(out, *this, 1));
  }

  void forward(Emitter& out) const override { out.emit(into(out, out.value(output))); }

  void backward(Emitter& out) const override {
    const Value result = out.graph().value(output);
    const Ref gradient = out.gradient(output);
    for (size_t side = 0; side < 2; ++side) {
      if (!out.needs_gradient(inputs[side])) continue;
      Pair share = into(out, out.temporary(result.width()));
      share.part = side == 0 ? Pair::Part::LeftGradient : Pair::Part::RightGradient;
      share.gradient = gradient;
      out.emit(share);
      contribute(out, inputs[side], share.out.ref, result, 1);
    }
  }
};

// Each of the three arrays is the sum of the products of the other two.
struct Contraction final : Op {
  Shape whole;

  void forward(Emitter& out) const override {
    out.emit(make_contract(whole, access(out.value(output), out.graph().value(output)),
                           input_of(out, *this, 0), input_of(out, *this, 1)));
  }

  void backward(Emitter& out) const override {
    const Access gradient = access(out.gradient(output), out.graph().value(output));
    for (size_t side = 0; side < 2; ++side) {
      if (!out.needs_gradient(inputs[side])) continue;
      const Access target = access(out.new_gradient(inputs[side]), out.graph().value(inputs[side]));
      out.emit(make_contract(whole, target, gradient, input_of(out, *this, 1 - side)));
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

ValueId add_broadcasting(Graph& graph, std::string_view kind, const std::shared_ptr<Op>& op, ValueId left,
                         ValueId right) {
  op->sharing = Op::Sharing::Mixed;
  op->inputs = {with_strides(graph, left), with_strides(graph, right)};
  const Value first = graph.value(op->inputs[0]);
  const Value second = graph.value(op->inputs[1]);
  const Shape shape = broadcast(first.shape, second.shape);
  return graph.add_op(kind, op, shape, layout_like(first.width() >= second.width() ? first : second, shape));
}

ValueId add_binary(Graph& graph, std::string_view kind, Map::Function function, ValueId left, ValueId right,
                   float right_factor) {
  auto op = std::make_shared<Binary>();
  op->function = function;
  op->right_factor = right_factor;
  return add_broadcasting(graph, kind, op, left, right);
}

ValueId add_resize(Graph& graph, std::string_view kind, ValueId input, const Shape& shape, float scale) {
  if (shape == graph.value(input).shape) return input;
  auto op = std::make_shared<Resize>();
  op->inputs = {with_strides(graph, input)};
  op->scale = scale;
  op->sharing = Op::Sharing::IfAllAre;
  return graph.add_op(kind, op, shape, layout_like(graph.value(op->inputs[0]), shape));
}

// One thread adds a sum up in order. A longer one would be slow, and would lose digits.
constexpr int64_t kLongestSum = 4096;

ValueId sum_at_once(Graph& graph, ValueId input, const std::vector<int>& axes, bool mean) {
  Shape shape = graph.value(input).shape;
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(std::exchange(shape[axis], 1));
  return add_resize(graph, "sum", input, shape, mean ? static_cast<float>(1 / count) : 1);
}

ValueId sum_in_parts(Graph& graph, ValueId input, int axis, bool mean) {
  for (Shape shape = graph.value(input).shape; shape[axis] > kLongestSum;) {
    int64_t part = kLongestSum / 4;
    while (shape[axis] % part != 0) --part;
    if (part == 1) break;
    shape[axis] /= part;
    Shape parts = shape;
    parts.insert(parts.begin() + axis + 1, part);
    input = reshape(graph, sum_at_once(graph, reshape(graph, input, parts), {axis + 1}, mean), shape);
  }
  return sum_at_once(graph, input, {axis}, mean);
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
  int64_t count = 1;
  for (const int axis : axes) count *= graph.value(input).shape[axis];
  if (count <= kLongestSum) return sum_at_once(graph, input, axes, mean);
  for (const int axis : axes) input = sum_in_parts(graph, input, axis, mean);
  return input;
}

ValueId pair(Graph& graph, Pairing pairing, ValueId left, ValueId right) {
  auto op = std::make_shared<PairOp>();
  op->pairing = pairing;
  const auto [of_left, of_right] = kHasGradient.at(static_cast<size_t>(pairing));
  return add_broadcasting(graph, "pair", op, of_left ? left : detach(graph, left),
                          of_right ? right : detach(graph, right));
}

// One of the two terms is always 0, so an infinity or a NaN that is not chosen has no effect.
ValueId where(Graph& graph, ValueId condition, ValueId chosen, ValueId otherwise) {
  const ValueId kept = pair(graph, Pairing::KeepUnless, otherwise, condition);
  return add(graph, kept, pair(graph, Pairing::KeepIf, chosen, condition));
}

ValueId contract(Graph& graph, ValueId left, ValueId right, const std::vector<int>& axes) {
  auto op = std::make_shared<Contraction>();
  op->sharing = Op::Sharing::IfAllAre;
  op->inputs = {with_strides(graph, left), with_strides(graph, right)};
  Shape shape = op->whole = broadcast(graph.value(left).shape, graph.value(right).shape);
  for (const int axis : axes) shape[axis] = 1;
  return graph.add_op("contract", op, shape, Layout::row_major(shape));
}

}  // namespace covey
