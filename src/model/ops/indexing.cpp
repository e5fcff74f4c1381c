// Ops that choose or blend positions along one axis.
#include <algorithm>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/strided_value.h"

namespace covey {
namespace {

// Floats hold every whole number up to this.
constexpr int64_t kMostPositions = 1 << 24;

// Its parameters are its table, and that of its transpose.
struct ResampleOp final : Op {
  Lines lines;

  void forward(Emitter& out) const override {
    out.emit(Resample{{}, lines, out.weights(parameters[0]), out.value(inputs[0]), out.value(output)});
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(Resample{{},
                      {lines.outer, lines.outputs, lines.inputs, lines.inner},
                      out.weights(parameters[1]),
                      gradient,
                      out.new_gradient(inputs[0])});
  }
};

struct TakeOp final : Op {
  Lines lines;

  void forward(Emitter& out) const override {
    out.emit(Take{{}, lines, false, out.value(inputs[1]), out.value(inputs[0]), out.value(output)});
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(Take{{}, lines, true, out.value(inputs[1]), gradient, out.new_gradient(inputs[0])});
  }
};

ParameterId add_table(Graph& graph, int64_t outputs, std::vector<ResampleTerm>& terms) {
  const int64_t size = outputs + 1 + 2 * std::ssize(terms);
  require_fit(size <= kMostPositions, fmt::format("an axis of {} is too long to resample", outputs));
  std::ranges::stable_sort(terms, {}, &ResampleTerm::output);
  std::vector<float> table(outputs + 1);
  auto term = terms.begin();
  for (int64_t output = 0; output <= outputs; ++output) {
    table[output] = static_cast<float>(table.size());
    for (; term != terms.end() && term->output == output; ++term) {
      table.insert(table.end(), {static_cast<float>(term->input), term->weight});
    }
  }
  return graph.add_constant({size}, std::move(table));
}

// The value must have a stride for each axis.
Lines lines_of(const Value& in, int axis, int64_t outputs) {
  require_fit(std::max(in.shape[axis], outputs) <= kMostPositions,
              fmt::format("an axis that is indexed can have at most {} positions", kMostPositions));
  const auto inputs = static_cast<int>(in.shape[axis]);
  const int inner = std::max(1, static_cast<int>(strides_of(in)[axis]));
  return {in.width() / inputs / inner, inputs, static_cast<int>(outputs), inner};
}

}  // namespace

ValueId resample(Graph& graph, ValueId input, int axis, int64_t outputs, std::vector<ResampleTerm> terms) {
  auto op = std::make_shared<ResampleOp>();
  op->sharing = Op::Sharing::IfAllAre;
  op->inputs = {with_strides(graph, input)};
  const Value in = graph.value(op->inputs[0]);
  Shape shape = in.shape;
  shape[axis] = outputs;
  const Layout layout = layout_like(in, shape);
  op->lines = lines_of(in, axis, outputs);
  // Those that lie in the padding add nothing.
  std::erase_if(terms, [&](const ResampleTerm& term) {
    return term.weight == 0 || term.input < 0 || term.input >= in.shape[axis] || term.output < 0 ||
           term.output >= outputs;
  });
  op->parameters = {add_table(graph, outputs, terms)};
  for (ResampleTerm& term : terms) std::swap(term.input, term.output);
  op->parameters.push_back(add_table(graph, in.shape[axis], terms));
  return graph.add_op("resample", op, shape, layout);
}

// Each pass adds up 16 sums of the pass before.
ValueId cumulative_sum(Graph& graph, ValueId input, int axis) {
  constexpr int64_t kTerms = 16;
  const int64_t size = graph.value(input).shape[axis];
  require_fit(size * kTerms <= kMostPositions,
              fmt::format("an axis of {} is too long for a cumulative sum", size));
  for (int64_t reach = 1; reach < size; reach *= kTerms) {
    std::vector<ResampleTerm> terms;
    for (int64_t output = 0; output < size; ++output) {
      for (int64_t back = kTerms - 1; back >= 0; --back) terms.push_back({output, output - back * reach});
    }
    input = resample(graph, input, axis, size, std::move(terms));
  }
  return input;
}

ValueId take(Graph& graph, ValueId input, int axis, ValueId indices) {
  auto op = std::make_shared<TakeOp>();
  op->sharing = Op::Sharing::IfAllAre;
  input = with_strides(graph, input);
  const Value in = graph.value(input);
  const Shape shape = graph.value(indices).shape;
  Shape wanted = in.shape;
  if (shape.size() == wanted.size()) wanted[axis] = shape[axis];
  require_fit(shape == wanted,
              fmt::format("indices of shape {} do not fit shape {}", to_string(shape), to_string(in.shape)));
  const Layout layout = layout_like(in, shape);
  op->inputs = {input, arrange(graph, detach(graph, indices), layout)};
  op->lines = lines_of(in, axis, shape[axis]);
  return graph.add_op("take", op, shape, layout);
}

}  // namespace covey
