#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"
#include "model/ops/layer.h"

namespace covey {
namespace {

struct Image {
  int channels = 0;
  int height = 0;
  int width = 0;

  explicit Image(const Shape& shape)
      : channels(static_cast<int>(shape[0])),
        height(static_cast<int>(shape[1])),
        width(static_cast<int>(shape[2])) {}

  Extent pixels() const { return {height * width, Extent::Per::BatchRow}; }
};

class Conv2d final : public Op {
 public:
  Conv2d(const Graph& graph, ValueId input, ValueId output, LayerWeights layer, const ConvSettings& settings)
      : input_(input),
        output_(output),
        layer_(layer),
        settings_(settings),
        in_(graph.value(input).shape),
        out_(graph.value(output).shape) {}

  std::string_view kind() const override { return "conv2d"; }

  void forward(Emitter& out) const override {
    out.emit(MatMul{.m = out_.pixels(),
                    .n = {out_.channels},
                    .k = {taps() * in_.channels},
                    .a = patches(out.value(input_), in_, out_, +1),
                    .b = summed_down_columns(out.weights(layer_.weight), out_.channels),
                    .out = out.value(output_),
                    .out_stride = out_.channels,
                    .epilogue = {.bias = out.weights(layer_.bias)}});
  }

  void backward(Emitter& out) const override {
    const Ref gradient = out.gradient(output_);
    if (out.needs_gradient(input_)) {
      out.emit(MatMul{.m = in_.pixels(),
                      .n = {in_.channels},
                      .k = {taps() * out_.channels},
                      .a = patches(gradient, out_, in_, -1),
                      .b = filters_by_input(out.weights(layer_.weight)),
                      .out = out.new_gradient(input_),
                      .out_stride = in_.channels});
    }
    out.descend(layer_.weight, {.m = {taps() * in_.channels},
                                .n = {out_.channels},
                                .k = out_.pixels(),
                                .a = transposed(patches(out.value(input_), in_, out_, +1)),
                                .b = summed_down_columns(gradient, out_.channels)});
    out.descend_bias(layer_.bias, gradient, out_.pixels(), out_.channels);
  }

 private:
  int taps() const { return settings_.kernel_height * settings_.kernel_width; }

  // A row for each pixel of `target`: the window of `source` that it depends on. A gradient flows the
  // other way, so with `direction` -1 the window is walked backwards.
  Operand patches(Ref ref, const Image& source, const Image& target, int direction) const {
    return {
        .ref = ref,
        .height = source.height,
        .width = source.width,
        .channels = source.channels,
        .top = -direction * settings_.pad_height,
        .left = -direction * settings_.pad_width,
        .free = {target.height, target.width, {{.image = 1}, {.y = 1}, {.x = 1}}},
        .summed = {
            settings_.kernel_width, source.channels, {{.y = direction}, {.x = direction}, {.channel = 1}}}};
  }

  // The weights [tap][input][output], with a row for each input channel.
  Operand filters_by_input(Ref ref) const {
    return {.ref = ref,
            .width = in_.channels,
            .channels = out_.channels,
            .free = {1, 1, {{.x = 1}}},
            .summed = {1, out_.channels, {{.image = 1}, {}, {.channel = 1}}}};
  }

  ValueId input_;
  ValueId output_;
  LayerWeights layer_;
  ConvSettings settings_;
  Image in_;
  Image out_;
};

}  // namespace

ValueId conv2d(Graph& graph, ValueId input, const std::string& name, const ConvSettings& settings) {
  const Shape in = graph.value(input).shape;
  if (in.size() != 3) {
    throw bad_input(
        fmt::format("model: {} needs images, but its input has shape {}", name, to_string(in)),
        "set data.shape to [channels, height, width] if the rows are flattened images, or use a model "
        "without convolutions");
  }
  const int64_t height = in[1] + 2 * int64_t{settings.pad_height} - settings.kernel_height + 1;
  const int64_t width = in[2] + 2 * int64_t{settings.pad_width} - settings.kernel_width + 1;
  if (height < 1 || width < 1) {
    throw bad_input(fmt::format("model: {} has a {}x{} kernel, which does not fit its input of shape {}",
                                name, settings.kernel_height, settings.kernel_width, to_string(in)),
                    "use larger images or another model, and check data.layout and data.shape, which is "
                    "[channels, height, width]");
  }
  const Shape filters{settings.outputs, in[0], settings.kernel_height, settings.kernel_width};
  const LayerWeights layer = add_layer_weights(graph, name, filters, filters);
  const ValueId output =
      graph.add_value({.shape = {settings.outputs, height, width}, .depends_on_weights = true});
  graph.add_op(std::make_shared<Conv2d>(graph, input, output, layer, settings));
  return output;
}

}  // namespace covey
