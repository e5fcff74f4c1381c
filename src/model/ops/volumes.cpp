// Convolutions in three dimensions, as ones in two: each slice is an image, and the slices under a filter are
// further channels. That copies the input once for each tap in depth, and reaches the tuned kernels.
#include "base/error.h"
#include "model/ops/windows.h"

namespace covey {
namespace {

// From each tap of each window, in that order, to the slice that it reads.
std::vector<ResampleTerm> depth_taps(int64_t windows, const Sliding& deep) {
  require_indexable({windows, deep.kernel, 64}, "the taps in depth");
  std::vector<ResampleTerm> terms;
  for (int64_t window = 0; window < windows; ++window) {
    for (int64_t tap = 0; tap < deep.kernel; ++tap) {
      terms.push_back({window * deep.kernel + tap, window * deep.stride + tap * deep.dilation - deep.pad});
    }
  }
  return terms;
}

ValueId with_channels_last(Graph& graph, ValueId volumes) {
  return arrange(graph, volumes, Layout::in_order(graph.value(volumes).shape, {0, 2, 3, 4, 1}));
}

// From [count, channels, slices × taps, height, width] to [count × slices, channels × taps, height, width].
ValueId as_slices(Graph& graph, ValueId volumes, int64_t taps) {
  const Shape in = graph.value(volumes).shape;
  volumes = permute(graph, reshape(graph, volumes, {in[0], in[1], in[2] / taps, taps, in[3], in[4]}),
                    {0, 2, 1, 3, 4, 5});
  return reshape(graph, volumes, {in[0] * in[2] / taps, in[1] * taps, in[3], in[4]});
}

ValueId as_volumes(Graph& graph, ValueId images, int64_t count, int64_t taps) {
  const Shape in = graph.value(images).shape;
  images = permute(graph, reshape(graph, images, {count, in[0] / count, in[1] / taps, taps, in[2], in[3]}),
                   {0, 2, 1, 3, 4, 5});
  return reshape(graph, images, {count, in[1] / taps, in[0] / count * taps, in[2], in[3]});
}

int64_t windows_in(int64_t depth, const Sliding& deep) {
  return windows_over({1, depth, 1}, deep, {}).down.outputs;
}

}  // namespace

ValueId convolve_volumes(Graph& graph, ValueId input, const LayerWeights& layer, const Slidings& slidings,
                         int64_t groups) {
  const auto& [deep, down, across] = slidings;
  const Shape in = graph.value(input).shape;
  const int64_t windows = windows_in(in[2], deep);
  input = with_channels_last(graph, input);
  if (deep.kernel > 1 || deep.pad > 0 || windows != in[2]) {
    input = resample(graph, input, 2, windows * deep.kernel, depth_taps(windows, deep));
  }
  return as_volumes(graph, convolve(graph, as_slices(graph, input, deep.kernel), layer, down, across, groups),
                    in[0], 1);
}

ValueId convolve_volumes_transposed(Graph& graph, ValueId input, ParameterId weight, const Slidings& slidings,
                                    int64_t groups, const Shape& outputs) {
  const auto& [deep, down, across] = slidings;
  const Shape in = graph.value(input).shape;
  require_fit(windows_in(outputs[1], deep) == in[2], "output_padding must be less than the stride");
  const ValueId images = convolve_transposed(graph, as_slices(graph, input, 1), weight, down, across, groups,
                                             {outputs[0] * deep.kernel, outputs[2], outputs[3]});
  std::vector<ResampleTerm> terms = depth_taps(in[2], deep);
  for (ResampleTerm& term : terms) std::swap(term.input, term.output);
  return resample(graph, with_channels_last(graph, as_volumes(graph, images, in[0], deep.kernel)), 2,
                  outputs[1], std::move(terms));
}

}  // namespace covey
