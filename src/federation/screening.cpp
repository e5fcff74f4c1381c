#include "federation/screening.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/quantile.h"
#include "base/text.h"

namespace covey {
namespace {

// Honest clients differ in size by hundreds of times.
constexpr double kExamplesRatio = 1000;
constexpr double kNormRatio = 100;

}  // namespace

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

std::string suspect_sign(const ServerSpec& server, const UpdateSize& own, const UpdateSize& usual,
                         const std::function<double()>& model_norm, const char* roughly) {
  if (!server.screens) return "";
  const double usual_examples = std::max(usual.examples, 1.0);
  const double relative_size = own.examples / usual_examples;
  // An algorithm that scales updates goes by their steps, which follow the count.
  if ((server.weight_by_examples || own.is_scaled) && relative_size > kExamplesRatio) {
    return fmt::format("claims {0}{1:.0f} examples, and the round's median is {0}{2}", roughly, own.examples,
                       usual_examples);
  }
  // A larger client takes more steps. A robust rule bears any norm.
  const double steps = std::clamp(relative_size, 1.0, kExamplesRatio);
  if (server.is_robust() || usual.norm == 0 || own.norm <= usual.norm * kNormRatio * std::sqrt(steps))
    return "";
  // Once the others have converged, an ordinary update is many times theirs, but still small beside the
  // model.
  if (own.norm <= model_norm()) return "";
  return fmt::format("sent an update of norm {0}{1:.3g}, and the round's median is {0}{2:.3g}", roughly,
                     own.norm, usual.norm);
}

Divergence stopped_for_suspect(int round, const std::string& client, const std::string& sign) {
  return {
      kExitFailed, fmt::format("in round {}, client {} {}", round, in_quotes(client), sign),
      "the model is still that of the round before: mend that client, or if it is sound set server.screen: "
      "false; then go on with --resume"};
}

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
  const UpdateSize usual{quantile(sizes, 0.5), quantile(norms, 0.5)};
  std::optional<double> kept;
  const auto model_norm = [&] { return kept ? *kept : kept.emplace(norm_of(model.fetch_weights())); };
  for (const ClientReport& report : reports) {
    if (!report.norm) continue;
    const UpdateSize own{static_cast<double>(report.examples), *report.norm, report.scale != 1};
    if (std::string sign = suspect_sign(server, own, usual, model_norm); !sign.empty())
      return Suspect{report.client, std::move(sign)};
  }
  return std::nullopt;
}

}  // namespace covey
