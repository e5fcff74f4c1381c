#include <algorithm>

#include "base/error.h"
#include "model/ops/convolution.h"

namespace covey {
namespace {

// The weights as [input][output], with the inputs in the order that they are stored in.
Layout weight_layout(const Layout& inputs, int64_t outputs) {
  Digits digits{{outputs, 1}};
  for (const Digit& digit : inputs.digits()) digits.push_back({digit.size, digit.stride * outputs});
  return Layout(digits);
}

// The reverse, for weights that another layer has laid out already.
Layout input_layout(const Parameter& weight) {
  Digits digits = weight.layout().split(weight.shape).value().back();
  for (Digit& digit : digits) digit.stride /= weight.shape[0];
  return Layout(digits);
}

// Reads the weights of a dense layer backwards, as the decoder of a tied autoencoder does.
struct TransposedLinear final : Op {
  Extent rows;
  int features = 0;
  int outputs = 0;

  void forward(Emitter& out) const override {
    out.emit(MatMul{.m = rows,
                    .n = {outputs},
                    .k = {features},
                    .a = summed_along_rows(out.value(inputs[0]), features),
                    .b = summed_along_rows(out.weights(parameters[0]), features),
                    .out = out.value(output),
                    .out_stride = outputs});
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    if (out.needs_gradient(inputs[0])) {
      out.emit(MatMul{.m = rows,
                      .n = {features},
                      .k = {outputs},
                      .a = summed_along_rows(gradient, outputs),
                      .b = summed_down_columns(out.weights(parameters[0]), features),
                      .out = out.new_gradient(inputs[0]),
                      .out_stride = features});
    }
    if (!out.trains(parameters[0])) return;
    const Emitter::WeightGradient target = out.weight_gradient(parameters[0]);
    out.emit(MatMul{.m = {outputs},
                    .n = {features},
                    .k = rows,
                    .a = summed_down_columns(gradient, outputs),
                    .b = summed_down_columns(out.value(inputs[0]), features),
                    .out = target.ref,
                    .out_stride = features,
                    .epilogue = epilogue_for(target)});
  }
};

void require_matrix(const Parameter& weight, size_t input_axis, const Shape& input) {
  require_fit(weight.shape.size() == 2 && !input.empty() && weight.shape[input_axis] == input.back(),
              fmt::format("weights of shape {} do not fit an input of shape {}", to_string(weight.shape),
                          to_string(input)));
}

// Rows one after another, each in this layout.
Layout rows_of(const Layout& row, int64_t count, int64_t width) {
  Digits digits = row.digits();
  digits.insert(digits.begin(), {count, width});
  return Layout(digits);
}

}  // namespace

ValueId transposed_linear(Graph& graph, ValueId input, const LayerWeights& layer) {
  Shape shape = graph.value(input).shape;
  const Parameter weight = graph.parameters()[layer.weight];
  require_matrix(weight, 0, shape);
  const int64_t features = shape.back();
  const int64_t positions = element_count(shape) / features;
  const Layout row = weight.demanded_layout ? input_layout(weight) : Layout::row_major({weight.shape[1]});
  claim_weights(graph, {layer.weight}, weight_layout(row, features));

  auto op = std::make_shared<TransposedLinear>();
  op->inputs = {arrange(graph, input, Layout::row_major(shape))};
  op->parameters = {layer.weight};
  op->rows = per_row(positions);
  op->features = static_cast<int>(features);
  op->outputs = static_cast<int>(shape.back() = weight.shape[1]);
  const ValueId product = graph.add_op("transposed_linear", op, shape, rows_of(row, positions, shape.back()));
  if (layer.bias == kNoParameter) return product;
  std::fill(shape.begin(), shape.end() - 1, 1);
  return add(graph, product, reshape(graph, parameter_value(graph, layer.bias), shape));
}

ValueId linear(Graph& graph, ValueId input, const LayerWeights& layer) {
  Shape shape = graph.value(input).shape;
  const Parameter weight = graph.parameters()[layer.weight];
  require_matrix(weight, 1, shape);
  const int64_t outputs = weight.shape[0];
  const int64_t features = shape.back();
  const int64_t positions = element_count(shape) / features;

  // A flattened image stays channels-last: its weights are reordered instead.
  const Layout inputs = weight.demanded_layout ? input_layout(weight)
                        : positions == 1       ? graph.value(input).layout
                                               : Layout::row_major({features});
  claim_weights(graph, layer, weight_layout(inputs, outputs));

  auto op = std::make_shared<Convolution>();
  op->inputs = {arrange(graph, input, rows_of(inputs, positions, features))};
  op->parameters = {layer.weight, layer.bias};
  op->windows = {per_row(positions), static_cast<int>(features), {}, {}};
  op->outputs = static_cast<int>(outputs);
  shape.back() = outputs;
  return graph.add_op("linear", op, shape, Layout::row_major(shape));
}

}  // namespace covey
