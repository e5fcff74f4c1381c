#include "federation/screening.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/quantile.h"

namespace covey {
namespace {

// Honest clients differ in size by hundreds of times.
constexpr double kExamplesRatio = 1000;
constexpr double kNormRatio = 100;

double norm_of(const Tensors& weights) {
  double squares = 0;
  std::vector<double> values;
  for (const TensorInfo& tensor : weights.entries()) {
    if (!tensor.type.is_real()) continue;
    values.resize(element_count(tensor.shape));
    convert(tensor.type, weights.bytes(tensor).data(), std::span(values));
    for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  }
  return std::sqrt(squares);
}

}  // namespace

std::optional<Suspect> find_suspect(const ServerSpec& server, std::span<const ClientReport> reports,
                                    GlobalModel& model) {
  std::vector<double> sizes;
  std::vector<double> norms;
  for (const ClientReport& report : reports) {
    if (!report.norm) continue;
    sizes.push_back(static_cast<double>(report.examples));
    norms.push_back(*report.norm);
  }
  if (!server.screens || norms.empty()) return std::nullopt;
  std::ranges::sort(sizes);
  std::ranges::sort(norms);
  const double usual_size = std::max(quantile(sizes, 0.5), 1.0);
  const double usual_norm = quantile(norms, 0.5);
  std::optional<double> model_norm;
  for (const ClientReport& report : reports) {
    if (!report.norm) continue;
    const double relative_size = static_cast<double>(report.examples) / usual_size;
    // An algorithm that scales updates goes by their steps, which follow the count.
    if ((server.weight_by_examples || report.scale != 1) && relative_size > kExamplesRatio) {
      return Suspect{report.client, fmt::format("claims {} examples, and the round's median is {}",
                                                report.examples, usual_size)};
    }
    // A larger client takes more steps. A robust rule bears any norm.
    const double steps = std::clamp(relative_size, 1.0, kExamplesRatio);
    if (server.is_robust() || usual_norm == 0 || *report.norm <= usual_norm * kNormRatio * std::sqrt(steps)) {
      continue;
    }
    // Once the others have converged, an ordinary update is many times theirs, but still small beside the
    // model.
    if (!model_norm) model_norm = norm_of(model.fetch_weights());
    if (*report.norm <= *model_norm) continue;
    return Suspect{report.client,
                   fmt::format("sent an update of norm {:.3g}, and the round's median is {:.3g}",
                               *report.norm, usual_norm)};
  }
  return std::nullopt;
}

}  // namespace covey
