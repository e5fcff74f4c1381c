// Ops between one example and its batch: copies, sums, and what each example brings or draws.
#include <algorithm>

#include "model/emitter.h"
#include "model/ops.h"
#include "model/strided_emit.h"

namespace covey {
namespace {

Map copy_to_rows(Ref shared, Ref rows, int width) {
  return make_map(Map::Function::Copy, {width}, flat(rows, width), {shared, 0, {1}});
}

struct Broadcast final : Op {
  void forward(Emitter& out) const override {
    out.emit(copy_to_rows(out.value(inputs[0]), out.value(output), out.graph().value(output).width()));
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.sum_rows(gradient, per_row(), out.graph().value(output).width(), {out.new_gradient(inputs[0])});
  }
};

struct SumExamples final : Op {
  void forward(Emitter& out) const override {
    out.sum_rows(out.value(inputs[0]), per_row(), out.graph().value(output).width(), {out.value(output)});
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(copy_to_rows(gradient, out.new_gradient(inputs[0]), out.graph().value(output).width()));
  }
};

// The examples' rows already lie one after another.
struct AllExamples final : Op {
  void forward(Emitter& out) const override {
    const Ref rows = out.value(inputs[0]);
    const int width = out.graph().value(inputs[0]).width();
    Map repeat_first = make_map(Map::Function::Copy, {out.graph().value(output).shape[0], width},
                                {out.value(output), 0, {width, 1}}, {rows, 0, {0, 1}});
    repeat_first.images = kEachStep;
    out.emit(repeat_first);
    out.emit(make_map(Map::Function::Copy, {width}, flat(out.value(output), width), flat(rows, width)));
  }
  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    const int width = out.graph().value(inputs[0]).width();
    out.emit(make_map(Map::Function::Copy, {width}, flat(out.new_gradient(inputs[0]), width),
                      flat(gradient, width)));
  }
};

// An instruction that reads no value.
template <class Made>
struct Source final : Op {
  Made made;

  void forward(Emitter& out) const override {
    Made instruction = made;
    instruction.out = out.value(output);
    out.emit(instruction);
  }
  void backward(Emitter& /*out*/) const override {}
};

template <class Made>
ValueId add_source(Graph& graph, std::string_view kind, const Made& made, const Shape& shape) {
  auto op = std::make_shared<Source<Made>>();
  op->made = made;
  op->made.width = static_cast<int>(std::min(element_count(shape), kLargestTensor));
  return graph.add_op(kind, op, shape, Layout::row_major(shape));
}

}  // namespace

ValueId for_each_example(Graph& graph, ValueId input) {
  const Value in = graph.value(input);
  if (!in.is_shared) return input;
  auto op = std::make_shared<Broadcast>();
  op->inputs = {input};
  op->sharing = Op::Sharing::Spreads;
  return graph.add_op("broadcast", op, in.shape, in.layout);
}

ValueId sum_examples(Graph& graph, ValueId input, bool mean) {
  const Value in = graph.value(input);
  auto op = std::make_shared<SumExamples>();
  op->inputs = {input};
  op->sharing = Op::Sharing::Joins;
  const ValueId total = graph.add_op("sum_examples", op, in.shape, in.layout);
  return mean ? pair(graph, Pairing::Divide, total, batch_size(graph, Shape(in.shape.size(), 1))) : total;
}

ValueId all_examples(Graph& graph, ValueId input, int rows) {
  Shape shape = graph.value(input).shape;
  auto op = std::make_shared<AllExamples>();
  op->inputs = {arrange(graph, input, Layout::row_major(shape))};
  op->sharing = Op::Sharing::Joins;
  shape[0] = rows;
  graph.limit_batch(rows);
  return graph.add_op("all_examples", op, shape, Layout::row_major(shape));
}

ValueId batch_size(Graph& graph, const Shape& ones) {
  return sum_examples(graph, filled(graph, ones, 1), false);
}

ValueId fetch(Graph& graph, int first, const Shape& shape) {
  return add_source(graph, "fetch", Fetch{{}, first, 1, {}}, shape);
}

ValueId draw(Graph& graph, const Shape& shape, bool is_normal) {
  const auto ordinal = static_cast<int>(std::ranges::count(graph.ops(), "draw", &Op::kind));
  return add_source(graph, "draw", Draw{{}, is_normal, ordinal, 1, {}}, shape);
}

}  // namespace covey
