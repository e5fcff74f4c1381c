#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct Dropout final : Op {
  int width = 0;
  float rate = 0;
  int ordinal = 0;

  void forward(Emitter& out) const override {
    if (!out.training()) return out.alias(output, inputs[0]);
    out.emit(mask(out.value(inputs[0]), out.value(output)));
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    out.emit(mask(gradient, out.new_gradient(inputs[0])));
  }

  Pointwise mask(Ref from, Ref to) const {
    return {Pointwise::Function::Dropout, from, {}, to, width, rate, ordinal};
  }
};

}  // namespace

ValueId dropout(Graph& graph, ValueId input, float rate) {
  require_fit(rate >= 0 && rate < 1,
              fmt::format("a dropout rate must be at least 0 and below 1, and is {}", rate));
  if (rate == 0) return input;
  const Value in = graph.value(input);
  auto op = std::make_shared<Dropout>();
  op->inputs = {input};
  op->width = in.width();
  op->rate = rate;
  // Counted among dropouts alone, so that the masks do not depend on how the rest of a model is written.
  op->ordinal = graph.dropouts();
  op->dropouts = 1;
  return graph.add_op("dropout", op, in.shape, in.layout);
}

}  // namespace covey
