#include <algorithm>

#include "base/error.h"
#include "model/ops/convolution.h"

namespace covey {
namespace {

// A matrix, by which of its axes is the outputs'.
struct DenseWeights {
  LayerWeights layer;
  Shape shape;
  int output_axis = 0;

  int64_t outputs() const { return shape[output_axis]; }
  int64_t features() const { return shape[1 - output_axis]; }

  // With the `inner` axis innermost, and the other in this order.
  Layout layout(int inner, const Layout& other) const {
    Digits digits = other.digits();
    for (Digit& digit : digits) digit.stride *= shape[inner];
    digits.insert(inner == 0 ? digits.begin() : digits.end(), {shape[inner], 1});
    return Layout(digits);
  }

  // The reverse, for weights that another layer has laid out already. Empty if `inner` is not innermost.
  std::optional<Layout> order_outside(int inner, const Layout& stored) const {
    const auto axes = stored.split(shape);
    if (!axes) return std::nullopt;
    Digits digits = (*axes)[1 - inner];
    for (Digit& digit : digits) digit.stride /= shape[inner];
    return layout(inner, Layout(digits)) == stored ? std::optional(Layout(digits)) : std::nullopt;
  }
};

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

// Rows one after another, each in this layout.
Layout rows_of(const Layout& row, int64_t count, int64_t width) {
  Digits digits = row.digits();
  digits.insert(digits.begin(), {count, width});
  return Layout(digits);
}

ValueId add_backwards(Graph& graph, ValueId input, const DenseWeights& weights, const Layout& row) {
  Shape shape = graph.value(input).shape;
  const int64_t positions = element_count(shape) / weights.features();
  auto op = std::make_shared<TransposedLinear>();
  op->inputs = {arrange(graph, input, Layout::row_major(shape))};
  op->parameters = {weights.layer.weight};
  op->rows = per_row(positions);
  op->features = static_cast<int>(weights.features());
  op->outputs = static_cast<int>(shape.back() = weights.outputs());
  const ValueId product = graph.add_op("transposed_linear", op, shape, rows_of(row, positions, shape.back()));
  if (weights.layer.bias == kNoParameter) return product;
  std::fill(shape.begin(), shape.end() - 1, 1);
  return add(graph, product, reshape(graph, parameter_value(graph, weights.layer.bias), shape));
}

ValueId add_dense(Graph& graph, ValueId input, const LayerWeights& layer, int output_axis) {
  Shape shape = graph.value(input).shape;
  const DenseWeights weights{layer, graph.parameter(layer.weight).shape, output_axis};
  require_fit(weights.shape.size() == 2 && !shape.empty() && weights.features() == shape.back(),
              fmt::format("weights of shape {} do not fit an input of shape {}", to_string(weights.shape),
                          to_string(shape)));
  const int64_t features = shape.back();
  const int64_t positions = element_count(shape) / features;

  // A flattened image stays channels-last: its weights are reordered instead.
  Layout inputs = positions == 1 ? graph.value(input).layout : Layout::row_major({features});
  if (const std::optional<Layout> stored = graph.parameter(layer.weight).demanded_layout) {
    const std::optional<Layout> usual = weights.order_outside(output_axis, *stored);
    const std::optional<Layout> row = weights.order_outside(1 - output_axis, *stored);
    if (!usual && row) return add_backwards(graph, input, weights, *row);
    inputs = usual.value_or(inputs);
  }
  claim_weights(graph, layer, weights.layout(output_axis, inputs), weights.outputs());

  auto op = std::make_shared<Convolution>();
  op->inputs = {arrange(graph, input, rows_of(inputs, positions, features))};
  op->parameters = {layer.weight, layer.bias};
  op->windows = {per_row(positions), static_cast<int>(features), {}, {}};
  op->outputs = static_cast<int>(shape.back() = weights.outputs());
  return graph.add_op("linear", op, shape, Layout::row_major(shape));
}

}  // namespace

ValueId transposed_linear(Graph& graph, ValueId input, const LayerWeights& layer) {
  const ValueId output = add_dense(graph, input, layer, 1);
  graph.note_dense(output, {input, layer, true});
  return output;
}

ValueId linear(Graph& graph, ValueId input, const LayerWeights& layer) {
  const ValueId output = add_dense(graph, input, layer, 0);
  graph.note_dense(output, {input, layer, false});
  return output;
}

}  // namespace covey
