#include "base/error.h"
#include "model/ops/convolution.h"

namespace covey {
namespace {

// Its inputs are the projected sequence and the first state, and its parameters the state's weight and bias.
struct RecurrenceOp final : Op {
  Recurrence form;

  Recurrence walk(Emitter& out) const {
    Recurrence result = form;
    result.weights = out.weights(parameters[0]);
    result.initial = out.value(inputs[1]);
    return result;
  }

  Ref for_each_position(Emitter& out, int width) const {
    return out.temporary(int64_t{form.positions} * width);
  }

  void forward(Emitter& out) const override {
    const std::vector<Ref>& saved =
        out.saved(output) = {for_each_position(out, form.kept_width()), for_each_position(out, form.hidden)};
    out.emit(Scan{walk(out), out.weights(parameters[1]), out.value(inputs[0]), out.value(output), saved[0],
                  saved[1]});
  }

  void backward(Emitter& out) const override {
    const std::vector<Ref>& saved = out.saved(output);
    const int gates = form.gate_width();
    const Ref gradient = out.gradient(output);
    const Ref of_projected = out.new_gradient(inputs[0]);
    const Ref of_recurrent = form.cell == Cell::Gru ? for_each_position(out, gates) : of_projected;
    out.emit(ScanGradient{walk(out), out.value(output), saved[0], gradient, of_projected, of_recurrent,
                          out.new_gradient(inputs[1])});
    if (out.trains(parameters[0])) {
      const Emitter::WeightGradient target = out.weight_gradient(parameters[0]);
      out.emit(MatMul{.m = {form.hidden},
                      .n = {gates},
                      .k = per_row(form.positions),
                      .a = summed_down_columns(saved[1], form.hidden),
                      .b = summed_down_columns(of_recurrent, gates),
                      .out = target.ref,
                      .out_stride = gates,
                      .epilogue = epilogue_for(target)});
    }
    out.sum_rows_into(parameters[1], of_recurrent, per_row(form.positions));
  }
};

}  // namespace

ValueId recur(Graph& graph, ValueId input, ValueId initial, const RecurrentLayer& layer) {
  const ValueId projected = linear(graph, input, layer.of_input);
  const Shape gates = graph.value(projected).shape;
  const Shape weight = graph.parameter(layer.of_state.weight).shape;
  require_fit(gates.size() == 2 && weight.size() == 2, "a recurrent layer takes a sequence of vectors");
  auto op = std::make_shared<RecurrenceOp>();
  op->form = {layer.cell, static_cast<int>(gates[0]), static_cast<int>(weight[1]), layer.is_reversed};
  const Shape state{op->form.state_width()};
  require_fit(weight[0] == gates[1] && weight[1] <= gates[1] && gates[1] == op->form.gate_width() &&
                  graph.value(initial).shape == state,
              "a recurrent layer's weights and state do not fit each other; a projection, proj_size, is not "
              "supported");
  LayerWeights of_state = layer.of_state;
  if (of_state.bias == kNoParameter)
    of_state.bias = graph.add_constant({gates[1]}, std::vector<float>(gates[1]));
  claim_weights(graph, of_state, Layout::in_order(weight, {1, 0}), gates[1]);
  op->inputs = {arrange(graph, projected, Layout::row_major(gates)),
                arrange(graph, initial, Layout::row_major(state))};
  op->parameters = {of_state.weight, of_state.bias};
  const Shape shape{gates[0], state[0]};
  return graph.add_op("recurrence", op, shape, Layout::row_major(shape));
}

}  // namespace covey
