#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct Relu final : Op {
  ValueId input = 0;
  ValueId output = 0;
  int width = 0;

  std::string_view kind() const override { return "relu"; }

  void forward(Emitter& out) const override {
    out.emit(Pointwise{Pointwise::Function::Relu, out.value(input), {}, out.value(output), width});
  }

  // Gating by the output leaves the input unused, so the layer before can absorb this op.
  void backward(Emitter& out) const override {
    if (!out.needs_gradient(input)) return;
    out.emit(Pointwise{Pointwise::Function::Gate, out.gradient(output), out.value(output),
                       out.new_gradient(input), width});
  }
};

}  // namespace

ValueId relu(Graph& graph, ValueId input) {
  const Value in = graph.value(input);
  auto op = std::make_shared<Relu>();
  op->input = input;
  op->width = in.width();
  op->output = graph.add_value(in);
  graph.add_op(op);
  return op->output;
}

}  // namespace covey
