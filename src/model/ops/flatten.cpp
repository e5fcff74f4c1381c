#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct Flatten final : Op {
  ValueId input = 0;
  ValueId output = 0;

  std::string_view kind() const override { return "flatten"; }
  void forward(Emitter& out) const override { out.alias(output, input); }
  void backward(Emitter& /*out*/) const override {}
};

}  // namespace

ValueId flatten(Graph& graph, ValueId input) {
  const Value in = graph.value(input);
  auto op = std::make_shared<Flatten>();
  op->input = input;
  op->output = graph.add_value({{in.width()}, in.image, in.depends_on_weights});
  graph.add_op(op);
  return op->output;
}

}  // namespace covey
