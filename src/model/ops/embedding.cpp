#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/strided_emit.h"

namespace covey {
namespace {

// Floats hold every whole number up to this.
constexpr int64_t kMostEntries = 1 << 24;

struct Embedding final : Op {
  int count = 0;
  int padding = -1;

  // The layout is read only now, since a dense layer that shares the table may have demanded its own.
  Table table(const Graph& graph, Ref ref) const {
    const Parameter& parameter = graph.parameter(parameters[0]);
    const std::optional<Shape> strides = parameter.layout().strides(parameter.shape);
    require_fit(strides.has_value(),
                "an embedding shares its table with a layer that reads a flattened image");
    return {ref, static_cast<int>(parameter.shape[0]), static_cast<int>(parameter.shape[1]),
            static_cast<int>((*strides)[0]), static_cast<int>((*strides)[1])};
  }

  void forward(Emitter& out) const override {
    out.emit(Lookup{
        {}, table(out.graph(), out.weights(parameters[0])), count, out.value(inputs[0]), out.value(output)});
  }

  void backward(Emitter& out) const override {
    if (!out.trains(parameters[0])) return;
    const Ref gradient = out.gradient(output);
    const Emitter::WeightGradient target = out.weight_gradient(parameters[0]);
    const Table sums = table(out.graph(), target.ref);
    if (!target.adds) {
      Map clear = make_fill(target.ref, int64_t{sums.entries} * sums.width, 0);
      clear.images = kEachStep;
      out.emit(clear);
    }
    out.emit(LookupGradient{{}, sums, count, padding, out.value(inputs[0]), gradient});
  }
};

}  // namespace

ValueId embedding(Graph& graph, ValueId indices, ParameterId table, int64_t padding) {
  const Shape entries = graph.parameter(table).shape;
  require_fit(entries.size() == 2 && entries[0] <= kMostEntries,
              fmt::format("an embedding's table must be a matrix of at most {} rows, and has shape {}",
                          kMostEntries, to_string(entries)));
  Shape shape = graph.value(indices).shape;
  auto op = std::make_shared<Embedding>();
  op->inputs = {arrange(graph, detach(graph, indices), Layout::row_major(shape))};
  op->parameters = {table};
  op->count = static_cast<int>(element_count(shape));
  op->padding = padding >= 0 && padding < entries[0] ? static_cast<int>(padding) : -1;
  shape.push_back(entries[1]);
  return graph.add_op("embedding", op, shape, Layout::row_major(shape));
}

}  // namespace covey
