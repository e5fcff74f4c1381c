// Slicing, concatenating and padding: copies between whole tensors and regions of larger ones.
#include <algorithm>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

// Where a smaller tensor lies in a larger one.
struct Region {
  Shape corner;
  Shape steps;

  explicit Region(size_t rank) : corner(rank), steps(rank, 1) {}

  Access within(Ref ref, const Value& whole) const {
    Access result = access(ref, whole);
    for (size_t axis = 0; axis < corner.size(); ++axis) {
      result.ref = result.ref.shifted(corner[axis] * result.strides[axis]);
      result.strides[axis] *= steps[axis];
    }
    return result;
  }

  Map cut(Ref from, const Value& whole, Ref to, const Value& part) const {
    return make_map(Map::Function::Copy, part.shape, access(to, part), within(from, whole));
  }
  Map paste(Ref from, const Value& part, Ref to, const Value& whole) const {
    return make_map(Map::Function::Copy, part.shape, within(to, whole), access(from, part));
  }
};

struct Slice final : Op {
  Slice() { sharing = Sharing::IfAllAre; }

  Region region{0};

  void forward(Emitter& out) const override {
    out.emit(region.cut(out.value(inputs[0]), out.graph().value(inputs[0]), out.value(output),
                        out.graph().value(output)));
  }

  void backward(Emitter& out) const override {
    const Value whole = out.graph().value(inputs[0]);
    const Ref gradient = out.gradient(output);
    const Ref target = out.new_gradient(inputs[0]);
    out.emit(make_fill(target, whole.width(), 0));
    out.emit(region.paste(gradient, out.graph().value(output), target, whole));
  }
};

struct Assemble final : Op {
  Assemble() { sharing = Sharing::IfAllAre; }

  std::vector<Region> regions;
  std::optional<float> background;

  void forward(Emitter& out) const override {
    const Value whole = out.graph().value(output);
    if (background) out.emit(make_fill(out.value(output), whole.width(), *background));
    for (size_t i = 0; i < inputs.size(); ++i) {
      out.emit(
          regions[i].paste(out.value(inputs[i]), out.graph().value(inputs[i]), out.value(output), whole));
    }
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!out.needs_gradient(inputs[i])) continue;
      out.emit(regions[i].cut(gradient, out.graph().value(output), out.new_gradient(inputs[i]),
                              out.graph().value(inputs[i])));
    }
  }
};

}  // namespace

ValueId slice(Graph& graph, ValueId input, int axis, int64_t first, int64_t count, int64_t step) {
  Shape shape = graph.value(input).shape;
  require_fit(count >= 1 && step >= 1 && first >= 0 && first < shape[axis] &&
                  count - 1 <= (shape[axis] - 1 - first) / step,
              fmt::format("a slice of an axis of size {} is empty or out of range", shape[axis]));
  if (count == shape[axis]) return input;
  auto op = std::make_shared<Slice>();
  op->inputs = {with_strides(graph, input)};
  op->region = Region(shape.size());
  op->region.corner[axis] = first;
  op->region.steps[axis] = count > 1 ? step : 1;
  shape[axis] = count;
  return graph.add_op("slice", op, shape, layout_like(graph.value(op->inputs[0]), shape));
}

ValueId concatenate(Graph& graph, const std::vector<ValueId>& inputs, int axis) {
  auto op = std::make_shared<Assemble>();
  Shape shape = graph.value(inputs.at(0)).shape;
  shape[axis] = 0;
  for (const ValueId input : inputs) {
    Shape part = graph.value(input).shape;
    require_fit(part.size() == shape.size(), "concatenated tensors differ in their number of axes");
    op->inputs.push_back(with_strides(graph, input));
    op->regions.emplace_back(shape.size()).corner[axis] = shape[axis];
    part[axis] = shape[axis] += part[axis];
    require_fit(part == shape, fmt::format("concatenated tensors differ on an axis other than {}", axis));
  }
  const ValueId largest =
      std::ranges::max(op->inputs, {}, [&](ValueId id) { return graph.value(id).width(); });
  return graph.add_op("concatenate", op, shape, layout_like(graph.value(largest), shape));
}

ValueId pad(Graph& graph, ValueId input, const Shape& before, const Shape& after, float value) {
  auto op = std::make_shared<Assemble>();
  op->inputs = {with_strides(graph, input)};
  op->background = value;
  Shape shape = graph.value(input).shape;
  op->regions.emplace_back(shape.size()).corner = before;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  return graph.add_op("pad", op, shape, layout_like(graph.value(op->inputs[0]), shape));
}

}  // namespace covey
