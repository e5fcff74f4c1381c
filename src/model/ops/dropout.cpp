#include <algorithm>

#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct Dropout final : Op {
  ValueId input = 0;
  ValueId output = 0;
  int width = 0;
  float rate = 0;
  int site = 0;

  std::string_view kind() const override { return "dropout"; }

  void forward(Emitter& out) const override {
    if (!out.training()) return out.alias(output, input);
    out.emit(mask(out.value(input), out.value(output)));
  }

  void backward(Emitter& out) const override {
    if (out.needs_gradient(input)) out.emit(mask(out.gradient(output), out.new_gradient(input)));
  }

  Pointwise mask(Ref from, Ref to) const {
    return {Pointwise::Function::Dropout, from, {}, to, width, rate, site};
  }
};

}  // namespace

ValueId dropout(Graph& graph, ValueId input, float rate) {
  ensure(rate >= 0 && rate < 1, "a dropout rate is in [0, 1)");
  const Value in = graph.value(input);
  auto op = std::make_shared<Dropout>();
  op->input = input;
  op->width = in.width();
  op->rate = rate;
  // Counted among dropouts alone, so that the masks do not depend on how the rest of a model is written.
  op->site = static_cast<int>(std::ranges::count(graph.ops(), op->kind(), &Op::kind));
  op->output = graph.add_value(in);
  graph.add_op(op);
  return op->output;
}

}  // namespace covey
