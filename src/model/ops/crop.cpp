#include "base/error.h"
#include "model/emitter.h"
#include "model/ops.h"

namespace covey {
namespace {

struct CropOp final : Op {
  CropSettings settings;

  Crop::Cut cut(const Emitter& out, int64_t inputs_along, int64_t outputs) const {
    const auto spare = static_cast<int>(inputs_along - outputs);
    const auto pad = static_cast<int>(settings.pad);
    const bool random = settings.random && out.training();
    return {static_cast<int>(inputs_along), static_cast<int>(outputs), random ? -pad : spare / 2,
            random ? spare + 2 * pad + 1 : 1};
  }

  void forward(Emitter& out) const override {
    const Shape in = out.graph().value(inputs[0]).shape;
    if (!out.training() && in == out.graph().value(output).shape) return out.alias(output, inputs[0]);
    out.emit(Crop{{},
                  cut(out, in[1], settings.height),
                  cut(out, in[2], settings.width),
                  static_cast<int>(in[0]),
                  settings.flips && out.training(),
                  settings.fill,
                  out.value(inputs[0]),
                  out.value(output)});
  }

  // The input needs no gradient.
  void backward(Emitter& /*out*/) const override {}
};

}  // namespace

ValueId crop(Graph& graph, const CropSettings& settings) {
  const Shape in = graph.value(Graph::kInput).shape;
  ensure(in.size() == 3 && settings.height <= in[1] && settings.width <= in[2], "a crop fits its image");
  auto op = std::make_shared<CropOp>();
  op->inputs = {Graph::kInput};
  op->settings = settings;
  const Shape shape{in[0], settings.height, settings.width};
  return graph.add_op("crop", op, shape, Layout::channels_last(shape));
}

}  // namespace covey
