// Resampling whose table follows from a rule.
#include <algorithm>
#include <cmath>

#include "model/ops.h"

namespace covey {
namespace {

// Keys' kernel, with PyTorch's parameter.
double cubic_weight(double distance) {
  constexpr double kSlope = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kSlope + 2) * d - (kSlope + 3)) * d * d + 1 : kSlope * (((d - 5) * d + 8) * d - 4);
}

void add_blend(std::vector<ResampleTerm>& terms, const Interpolation& how, int64_t output, int64_t inputs) {
  using Blend = Interpolation::Kind;
  const auto [blend, step, aligns_corners] = how;
  const auto add_term = [&](double input, double weight) {
    terms.push_back({output,
                     static_cast<int64_t>(std::clamp<double>(input, 0, static_cast<double>(inputs - 1))),
                     static_cast<float>(weight)});
  };
  const auto at = static_cast<double>(output);
  if (blend == Blend::Nearest || blend == Blend::NearestExact) {
    // In float32, as PyTorch rounds it.
    return add_term(
        std::floor(static_cast<float>(blend == Blend::Nearest ? at : at + 0.5) * static_cast<float>(step)),
        1);
  }
  const double centre = aligns_corners ? at * step : (at + 0.5) * step - 0.5;
  const int reach = blend == Blend::Linear ? 1 : 2;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const double input = std::floor(centre) + tap;
    add_term(input, blend == Blend::Linear ? 1 - std::abs(input - centre) : cubic_weight(input - centre));
  }
}

}  // namespace

ValueId reorder(Graph& graph, ValueId input, int axis, int64_t outputs,
                const std::function<int64_t(int64_t)>& source) {
  require_indexable({outputs, 64}, "a reordered axis");
  std::vector<ResampleTerm> terms;
  for (int64_t output = 0; output < outputs; ++output) terms.push_back({output, source(output)});
  return resample(graph, input, axis, outputs, std::move(terms));
}

ValueId flip(Graph& graph, ValueId input, int axis) {
  const int64_t size = graph.value(input).shape[axis];
  return reorder(graph, input, axis, size, [&](int64_t at) { return size - 1 - at; });
}

ValueId interpolate(Graph& graph, ValueId input, int axis, int64_t outputs, const Interpolation& how) {
  require_indexable({outputs, 256}, "an upsampled axis");
  const int64_t inputs = graph.value(input).shape[axis];
  std::vector<ResampleTerm> terms;
  for (int64_t output = 0; output < outputs; ++output) add_blend(terms, how, output, inputs);
  return resample(graph, input, axis, outputs, std::move(terms));
}

}  // namespace covey
