#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct MaxPool2d final : Op {
  ValueId input = 0;
  ValueId output = 0;
  PoolWindow window;

  std::string_view kind() const override { return "max_pool2d"; }

  void forward(Emitter& out) const override {
    const bool remembers = out.training() && out.needs_gradient(input);
    out.emit(MaxPool{window, out.value(input), out.value(output), remembers ? out.saved(output) : Ref()});
  }

  void backward(Emitter& out) const override {
    if (!out.needs_gradient(input)) return;
    out.emit(MaxPoolGradient{window, out.gradient(output), out.saved(output), {}, out.new_gradient(input)});
  }
};

}  // namespace

ValueId max_pool2d(Graph& graph, ValueId input, int size) {
  const Shape in = graph.value(input).shape;
  if (in.size() != 3 || in[1] < size || in[2] < size) {
    throw bad_input(
        fmt::format("model: a {0}x{0} max-pool does not fit its input of shape {1}", size, to_string(in)),
        "use larger images or another model, and check data.layout and data.shape, which is [channels, "
        "height, width]");
  }
  auto op = std::make_shared<MaxPool2d>();
  op->input = input;
  op->window = {static_cast<int>(in[1]), static_cast<int>(in[2]), static_cast<int>(in[0]), size};
  op->output =
      graph.add_value({{in[0], in[1] / size, in[2] / size}, {}, graph.value(input).depends_on_weights});
  graph.add_op(op);
  return op->output;
}

}  // namespace covey
