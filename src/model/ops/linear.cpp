#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/layer.h"

namespace covey {
namespace {

constexpr Extent kRows{1, Extent::Per::BatchRow};

struct Linear final : Op {
  ValueId input = 0;
  ValueId output = 0;
  LayerWeights layer;
  int inputs = 0;
  int outputs = 0;

  std::string_view kind() const override { return "linear"; }

  void forward(Emitter& out) const override {
    out.emit(MatMul{.m = kRows,
                    .n = {outputs},
                    .k = {inputs},
                    .a = summed_along_rows(out.value(input), inputs),
                    .b = summed_down_columns(out.weights(layer.weight), outputs),
                    .out = out.value(output),
                    .out_stride = outputs,
                    .epilogue = {.bias = out.weights(layer.bias)}});
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    if (out.needs_gradient(input)) {
      out.emit(MatMul{.m = kRows,
                      .n = {inputs},
                      .k = {outputs},
                      .a = summed_along_rows(gradient, outputs),
                      .b = summed_along_rows(out.weights(layer.weight), outputs),
                      .out = out.new_gradient(input),
                      .out_stride = inputs});
    }
    out.descend(layer.weight, {.m = {inputs},
                               .n = {outputs},
                               .k = kRows,
                               .a = summed_down_columns(out.value(input), inputs),
                               .b = summed_down_columns(gradient, outputs)});
    out.descend_bias(layer.bias, gradient, kRows, outputs);
  }
};

}  // namespace

ValueId linear(Graph& graph, ValueId input, const std::string& name, int outputs) {
  const Value in = graph.value(input);
  ensure(in.shape.size() == 1, "a linear layer's input is flat");
  auto op = std::make_shared<Linear>();
  op->input = input;
  op->inputs = in.width();
  op->outputs = outputs;
  op->layer =
      add_layer_weights(graph, name, {outputs, in.width()}, {outputs, in.image[0], in.image[1], in.image[2]});
  op->output = graph.add_value({.shape = {outputs}, .depends_on_weights = true});
  graph.add_op(op);
  return op->output;
}

}  // namespace covey
