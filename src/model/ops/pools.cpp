#include "base/error.h"
#include "model/emitter.h"
#include "model/ops/windows.h"

namespace covey {
namespace {

struct MaxPoolOp final : Op {
  Windows windows;

  void forward(Emitter& out) const override {
    const Ref choice = out.needs_gradient(output) ? out.temporary(out.graph().value(output).width()) : Ref();
    out.saved(output) = {choice};
    out.emit(MaxPool{{}, windows, out.value(inputs[0]), out.value(output), choice});
  }

  void backward(Emitter& out) const override {
    out.emit(MaxPoolGradient{
        {}, windows, out.gradient(output), out.saved(output)[0], {}, out.new_gradient(inputs[0])});
  }
};

struct AveragePoolOp final : Op {
  Windows windows;
  Averaging averaging;

  void forward(Emitter& out) const override {
    out.emit(AveragePool{{}, windows, averaging, false, out.value(inputs[0]), out.value(output)});
  }

  void backward(Emitter& out) const override {
    out.emit(AveragePool{{}, windows, averaging, true, out.gradient(output), out.new_gradient(inputs[0])});
  }
};

template <class Pool>
ValueId add_pool(Graph& graph, std::string_view kind, const std::shared_ptr<Pool>& op) {
  const Shape shape = output_shape(graph.value(op->inputs[0]).shape, op->windows, op->windows.channels);
  return graph.add_op(kind, op, shape, Layout::channels_last(shape));
}

template <class Pool>
std::shared_ptr<Pool> make_pool(Graph& graph, ValueId input, const Sliding& down, const Sliding& across) {
  auto op = std::make_shared<Pool>();
  op->inputs = {as_images(graph, input)};
  op->windows = windows_over(graph.value(input).shape, down, across);
  require_fit(2 * down.pad <= down.kernel && 2 * across.pad <= across.kernel,
              "a pool's padding is more than half of its window");
  return op;
}

}  // namespace

ValueId max_pool(Graph& graph, ValueId input, const Sliding& down, const Sliding& across) {
  const auto op = make_pool<MaxPoolOp>(graph, input, down, across);
  op->sharing = Op::Sharing::IfAllAre;
  return add_pool(graph, "max_pool", op);
}

ValueId average_pool(Graph& graph, ValueId input, const Sliding& down, const Sliding& across,
                     const Averaging& averaging) {
  const auto op = make_pool<AveragePoolOp>(graph, input, down, across);
  op->averaging = averaging;
  return add_pool(graph, "average_pool", op);
}

// Windows of equal size are an ordinary pool's. Others are cut out and pooled one by one.
ValueId adaptive_max_pool(Graph& graph, ValueId input, int64_t height, int64_t width) {
  constexpr int64_t kMostUnevenWindows = 256;
  input = as_images(graph, input);
  const int rank = static_cast<int>(graph.value(input).shape.size());
  for (const int axis : {rank - 1, rank - 2}) {
    const int64_t inputs = graph.value(input).shape[axis];
    const int64_t outputs = axis == rank - 1 ? width : height;
    const auto pool = [&](ValueId part, int64_t size) {
      return axis == rank - 1 ? max_pool(graph, part, {}, {size, 0, size})
                              : max_pool(graph, part, {size, 0, size}, {});
    };
    require_fit(
        outputs >= 1 && (inputs % outputs == 0 || outputs <= kMostUnevenWindows),
        fmt::format("an adaptive max-pool can have 1 to {} uneven windows on an axis", kMostUnevenWindows));
    if (inputs % outputs == 0) {
      if (inputs > outputs) input = pool(input, inputs / outputs);
      continue;
    }
    std::vector<ValueId> parts;
    for (int64_t window = 0; window < outputs; ++window) {
      const int64_t first = window * inputs / outputs;
      const int64_t size = ceil_div((window + 1) * inputs, outputs) - first;
      parts.push_back(pool(slice(graph, input, axis, first, size), size));
    }
    input = concatenate(graph, parts, axis);
  }
  return input;
}

ValueId pool_volumes(Graph& graph, ValueId input, const std::function<ValueId(ValueId, bool)>& pool) {
  const Shape in = graph.value(input).shape;
  const ValueId slices = pool(
      reshape(graph, permute(graph, input, {0, 2, 1, 3, 4}), {in[0] * in[2], in[1], in[3], in[4]}), false);
  const Shape flat = graph.value(slices).shape;
  const ValueId whole = pool(
      permute(graph, reshape(graph, slices, {in[0], in[2], in[1], flat[2] * flat[3]}), {0, 2, 1, 3}), true);
  return reshape(graph, whole, {in[0], in[1], graph.value(whole).shape[2], flat[2], flat[3]});
}

ValueId largest(Graph& graph, ValueId input, int axis) {
  Shape shape = graph.value(input).shape;
  const Shape rows{element_count({shape.begin(), shape.begin() + axis}), std::exchange(shape[axis], 1),
                   element_count({shape.begin() + axis + 1, shape.end()})};
  return rows[1] == 1 ? input
                      : reshape(graph, max_pool(graph, reshape(graph, input, rows), {rows[1]}, {}), shape);
}

ValueId adaptive_average_pool(Graph& graph, ValueId input, int64_t height, int64_t width) {
  const auto op = make_pool<AveragePoolOp>(graph, input, {}, {});
  const int rank = static_cast<int>(graph.value(input).shape.size());
  Windows& windows = op->windows;
  if (height == 1 && width == 1) return sum(graph, op->inputs[0], {rank - 2, rank - 1}, true);
  if (height == windows.down.inputs && width == windows.across.inputs) return input;
  require_indexable({height, windows.down.inputs}, "an adaptive pool's rows");
  require_indexable({width, windows.across.inputs}, "an adaptive pool's columns");
  windows.down.outputs = static_cast<int>(height);
  windows.across.outputs = static_cast<int>(width);
  op->averaging.adaptive = true;
  return add_pool(graph, "average_pool", op);
}

}  // namespace covey
