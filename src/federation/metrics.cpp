#include "federation/metrics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/error.h"

namespace covey {
namespace {

// Interpolates between neighbours, as NumPy does by default.
double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - static_cast<double>(below));
}

}  // namespace

Spread spread_across(std::span<const Metrics> clients) {
  std::vector<double> values;
  for (const Metrics& client : clients) {
    if (client.count == 0) continue;
    const double value = client.has_accuracy() ? client.accuracy() : client.loss();
    // A NaN cannot be sorted.
    values.push_back(std::isnan(value) ? HUGE_VAL : value);
  }
  ensure(!values.empty(), "some client has test examples");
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
