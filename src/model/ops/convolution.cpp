#include "model/ops/convolution.h"

#include <algorithm>

#include "base/error.h"
#include "model/ops/windows.h"

namespace covey {
namespace {

// One filter for each channel is too little work for a matrix product.
struct DepthwiseConvolution final : Op {
  Windows windows;

  void forward(Emitter& out) const override {
    out.emit(Depthwise{{},
                       windows,
                       false,
                       out.value(inputs[0]),
                       out.weights(parameters[0]),
                       out.weights(parameters[1]),
                       out.value(output)});
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output);
    if (out.needs_gradient(inputs[0])) {
      out.emit(Depthwise{
          {}, windows, true, gradient, out.weights(parameters[0]), {}, out.new_gradient(inputs[0])});
    }
    if (out.trains(parameters[0])) {
      const Ref shares = out.temporary(int64_t{windows.images.size} * windows.taps() * windows.channels);
      out.emit(DepthwiseShares{{}, windows, out.value(inputs[0]), gradient, shares});
      out.sum_rows_into(parameters[0], shares, windows.images);
    }
    out.sum_rows_into(parameters[1], gradient, per_row(out.graph().value(output).width() / windows.channels));
  }
};

bool is_identity(const Slide& slide) {
  return slide.kernel == 1 && slide.pad == 0 && slide.inputs == slide.outputs &&
         (slide.stride.value == 1 || slide.inputs == 1);
}

// Drops the taps at each end that never reach the image, and returns how many went from the start.
int trim(Slide& slide) {
  const int last = std::min(slide.kernel - 1, (slide.inputs - 1 + slide.pad) / slide.dilation);
  const int gap = std::max(0, slide.pad - (slide.outputs - 1) * slide.stride.value);
  const int first = std::min({ceil_div(gap, slide.dilation), slide.pad / slide.dilation, last});
  slide.kernel = last - first + 1;
  slide.pad -= first * slide.dilation;
  return first;
}

// Returns how many outputs the filters have.
int64_t claim_filters(Graph& graph, const LayerWeights& layer, const Windows& windows, int64_t groups) {
  const Shape weight = graph.parameter(layer.weight).shape;
  const int64_t outputs = weight.empty() ? 0 : weight[0];
  const bool divides = groups >= 1 && outputs % groups == 0 && windows.channels % groups == 0;
  const Shape filters{outputs, divides ? windows.channels / groups : 0, windows.down.kernel,
                      windows.across.kernel};
  require_fit(element_count(filters) == element_count(weight),
              fmt::format("filters of shape {} in {} groups do not fit {} channels", to_string(weight),
                          groups, windows.channels));
  claim_weights(graph, layer, Layout::in_order(filters, {2, 3, 1, 0}), outputs);
  return outputs;
}

}  // namespace

bool Convolution::is_pointwise() const {
  return is_identity(windows.down) && is_identity(windows.across);
}

// A row for each output pixel: the window of the input that it reads.
Operand Convolution::input_patches(Ref input) const {
  if (is_pointwise()) return summed_along_rows(input, windows.channels);
  const Slide& down = windows.down;
  const Slide& across = windows.across;
  return {.ref = input,
          .height = down.inputs,
          .width = across.inputs,
          .channels = windows.channels,
          .top = -down.pad,
          .left = -across.pad,
          .free = {down.outputs,
                   across.outputs,
                   {{.image = 1},
                    {.y = down.outputs > 1 ? down.stride.value : 0},
                    {.x = across.outputs > 1 ? across.stride.value : 0}}},
          .summed = {across.kernel,
                     group_inputs(),
                     {{.y = down.kernel > 1 ? down.dilation : 0},
                      {.x = across.kernel > 1 ? across.dilation : 0},
                      {.channel = 1}}}};
}

// At stride 1, a row for each input pixel: the outputs that read it, which is the window walked backwards.
Operand Convolution::gradient_patches(Ref gradient) const {
  const Slide& down = windows.down;
  const Slide& across = windows.across;
  return {.ref = gradient,
          .height = down.outputs,
          .width = across.outputs,
          .channels = outputs,
          .top = down.pad,
          .left = across.pad,
          .free = {down.inputs, across.inputs, {{.image = 1}, {.y = 1}, {.x = 1}}},
          .summed = {across.kernel,
                     group_outputs(),
                     {{.y = down.kernel > 1 ? -down.dilation : 0},
                      {.x = across.kernel > 1 ? -across.dilation : 0},
                      {.channel = 1}}}};
}

Convolution Convolution::trimmed() const {
  Convolution live = *this;
  int first_tap = trim(live.windows.down) * windows.across.kernel;
  // The taps that are left must be one run of the weights.
  if (live.windows.down.kernel == 1) first_tap += trim(live.windows.across);
  live.first_weight_ = first_tap * group_inputs() * outputs;
  return live.windows.taps() == windows.taps() ? *this : live;
}

void Convolution::forward(Emitter& out) const {
  const Ref input = out.value(inputs[0]);
  if (is_transposed) return trimmed().emit_input_gradients(out, input, out.value(output));
  trimmed().emit_output(out, input, out.value(output));
}

void Convolution::backward(Emitter& out) const {
  const Ref input = out.value(inputs[0]);
  const Ref gradient = out.gradient(output);
  if (out.needs_gradient(inputs[0])) {
    const Ref target = out.new_gradient(inputs[0]);
    is_transposed ? trimmed().emit_output(out, gradient, target)
                  : trimmed().emit_input_gradients(out, gradient, target);
  }
  if (out.trains(parameters[0])) {
    (out.needs_whole_gradient(parameters[0]) ? *this : trimmed())
        .emit_weight_gradient(out, is_transposed ? gradient : input, is_transposed ? input : gradient);
  }
  out.sum_rows_into(parameters[1], gradient, output_pixels());
}

void Convolution::emit_output(Emitter& out, Ref input, Ref target) const {
  for (int group = 0; group < groups; ++group) {
    const int first = group * group_outputs();
    out.emit(
        MatMul{.m = output_pixels(),
               .n = {group_outputs()},
               .k = {windows.taps() * group_inputs()},
               .a = input_patches(input.shifted(group * group_inputs())),
               .b = summed_down_columns(out.weights(parameters[0]).shifted(first_weight_ + first), outputs),
               .out = target.shifted(first),
               .out_stride = outputs,
               .epilogue = {.bias = out.weights(parameters[1]).shifted(first)}});
  }
}

// For one group.
void Convolution::emit_input_gradient(Emitter& out, Ref gradient, Ref weights, Ref target) const {
  const int patch = windows.taps() * group_inputs();
  MatMul by_patch{.m = output_pixels(),
                  .n = {patch},
                  .k = {group_outputs()},
                  .a = summed_along_rows(gradient, outputs),
                  .b = summed_along_rows(weights, outputs),
                  .out = target,
                  .out_stride = windows.channels};
  if (is_pointwise()) return out.emit(by_patch);
  if (windows.down.stride.value == 1 && windows.across.stride.value == 1) {
    return out.emit(MatMul{.m = input_pixels(),
                           .n = {group_inputs()},
                           .k = {windows.taps() * group_outputs()},
                           .a = gradient_patches(gradient),
                           .b = {.ref = weights,
                                 .width = group_inputs(),
                                 .channels = outputs,
                                 .free = {1, 1, {{.x = 1}}},
                                 .summed = {1, group_outputs(), {{.image = 1}, {}, {.channel = 1}}}},
                           .out = target,
                           .out_stride = windows.channels});
  }
  // With a stride, most of an input pixel's window would be zeros. So each patch's gradient is formed
  // instead.
  by_patch.out = out.temporary(int64_t{output_pixels().size} * patch);
  by_patch.out_stride = patch;
  out.emit(by_patch);
  out.emit(Fold{{},
                {windows.images, group_inputs(), windows.down, windows.across},
                by_patch.out,
                target,
                windows.channels});
}

void Convolution::emit_input_gradients(Emitter& out, Ref gradient, Ref target) const {
  for (int group = 0; group < groups; ++group) {
    const int first = group * group_outputs();
    emit_input_gradient(out, gradient.shifted(first),
                        out.weights(parameters[0]).shifted(first_weight_ + first),
                        target.shifted(group * group_inputs()));
  }
}

void Convolution::emit_weight_gradient(Emitter& out, Ref input, Ref gradient) const {
  const Emitter::WeightGradient target = out.weight_gradient(parameters[0]);
  for (int group = 0; group < groups; ++group) {
    const int first = group * group_outputs();
    out.emit(MatMul{.m = {windows.taps() * group_inputs()},
                    .n = {group_outputs()},
                    .k = output_pixels(),
                    .a = transposed(input_patches(input.shifted(group * group_inputs()))),
                    .b = summed_down_columns(gradient.shifted(first), outputs),
                    .out = target.ref.shifted(first_weight_ + first),
                    .out_stride = outputs,
                    .epilogue = epilogue_for(target)});
  }
}

void claim_weights(Graph& graph, const LayerWeights& layer, const Layout& weight_layout, int64_t outputs) {
  require_fit(layer.bias == kNoParameter || graph.parameter(layer.bias).shape == Shape{outputs},
              "a bias does not have one value for each output");
  require_fit(graph.demand_layout(layer.weight, weight_layout) &&
                  graph.demand_layout(layer.bias, Layout::row_major({outputs})),
              "a weight is shared by layers of different kinds");
}

ValueId convolve_transposed(Graph& graph, ValueId input, ParameterId weight, const Sliding& down,
                            const Sliding& across, int64_t groups, const Shape& outputs) {
  auto op = std::make_shared<Convolution>();
  op->inputs = {as_images(graph, input)};
  op->parameters = {weight, kNoParameter};
  const Shape in = graph.value(input).shape;
  Shape shape = in;
  std::ranges::copy(outputs, shape.end() - 3);
  require_indexable(shape, "an activation");
  op->windows = windows_over(shape, down, across);
  op->outputs = static_cast<int>(claim_filters(graph, {weight}, op->windows, groups));
  op->groups = static_cast<int>(groups);
  op->is_transposed = true;
  require_fit(output_shape(shape, op->windows, op->outputs) == in,
              "its filters do not fit its input, or output_padding is not less than the stride");
  return graph.add_op("transposed_conv", op, shape, Layout::channels_last(shape));
}

ValueId convolve(Graph& graph, ValueId input, const LayerWeights& layer, const Sliding& down,
                 const Sliding& across, int64_t groups) {
  input = as_images(graph, input);
  const Shape in = graph.value(input).shape;
  const Windows windows = windows_over(in, down, across);
  const int64_t outputs = claim_filters(graph, layer, windows, groups);
  const Shape shape = output_shape(in, windows, outputs);
  const auto add_op = [&](std::string_view kind, const auto& op) {
    op->inputs = {input};
    op->parameters = {layer.weight, layer.bias};
    op->windows = windows;
    return graph.add_op(kind, op, shape, Layout::channels_last(shape));
  };
  if (groups > 1 && groups == outputs && groups == windows.channels) {
    return add_op("depthwise_conv", std::make_shared<DepthwiseConvolution>());
  }
  auto op = std::make_shared<Convolution>();
  op->outputs = static_cast<int>(outputs);
  op->groups = static_cast<int>(groups);
  return add_op("conv", op);
}

}  // namespace covey
