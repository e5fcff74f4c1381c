#include "federation/metrics.h"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/log.h"
#include "base/quantile.h"

namespace covey {

const char* describe(Omission omission) {
  if (omission == Omission::NotFinite) return "NaN or infinite";
  return omission == Omission::NotANumber ? "not numbers" : "over the limits of a site's message";
}

std::optional<double> Metrics::named(const std::string& name) const {
  if (!reported.contains(name) || reported.at(name).is_list) return std::nullopt;
  return reported.at(name).sums.at(0) / reported.at(name).examples;
}

Metrics& Metrics::operator+=(const Metrics& other) {
  if (count > 0 && other.count == 0) return *this;
  if (count == 0 && other.count > 0) {
    reported.clear();
    left_out.clear();
  }
  left_out.insert(other.left_out.begin(), other.left_out.end());
  loss_sum += other.loss_sum;
  correct += other.correct;
  count += other.count;
  judged += other.judged;
  weight_surplus += other.weight_surplus;
  is_from_program = is_from_program || other.is_from_program;
  for (const auto& [name, tally] : other.reported) {
    const auto [own, is_new] = reported.try_emplace(name, tally);
    // A list of another length than the first client's has no mean with it.
    if (is_new || own->second.sums.size() != tally.sums.size()) continue;
    std::ranges::transform(own->second.sums, tally.sums, own->second.sums.begin(), std::plus());
    own->second.examples += tally.examples;
  }
  return *this;
}

void warn_of_no_score(int round) {
  log::warning(
      fmt::format("the evaluation of round {} has no score, as no client sent examples or metrics; have "
                  "the program send them, or set evaluate: {{every: 0}}",
                  round));
}

Metrics in_terms_of_job(const Metrics& metrics, bool is_of_programs) {
  if (is_of_programs)
    return {.count = metrics.count,
            .is_from_program = true,
            .reported = metrics.reported,
            .left_out = metrics.left_out};
  if (!metrics.is_from_program) {
    return {.loss_sum = metrics.loss_sum,
            .correct = metrics.correct,
            .count = metrics.count,
            .judged = metrics.judged,
            .weight_surplus = metrics.weight_surplus};
  }
  if (!metrics.has_loss() || metrics.count == 0) return {};
  const auto count = static_cast<double>(metrics.count);
  const std::optional<double> accuracy = metrics.named("accuracy");
  return {metrics.loss() * count, std::llround(std::clamp(accuracy.value_or(0), 0.0, 1.0) * count),
          metrics.count, accuracy ? metrics.count : 0};
}

Spread spread_across(std::vector<double> values) {
  // A NaN cannot be sorted.
  std::ranges::replace_if(
      values, [](double value) { return std::isnan(value); }, HUGE_VAL);
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {.clients = static_cast<int>(values.size()),
          .mean = mean,
          .deviation = std::sqrt(squares / count),
          .min = values.front(),
          .tenth_percentile = quantile(values, 0.1),
          .median = quantile(values, 0.5),
          .max = values.back()};
}

}  // namespace covey
