#include "net/transport/metric_limits.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"

namespace covey::net {

Metrics within_limits(const Metrics& metrics) {
  Metrics sent{metrics.loss_sum, metrics.correct, metrics.count, metrics.judged, metrics.is_from_program};
  sent.weight_surplus = metrics.weight_surplus;
  const auto leave_out = [&](const std::string& name, Omission omission) {
    if (std::ssize(sent.left_out) == kMostMetrics && name != "loss") return;
    if (std::ssize(sent.left_out) == kMostMetrics) sent.left_out.erase(sent.left_out.begin());
    // A cut may split a letter, which then takes more bytes to show.
    sent.left_out[name.size() > kLongestMetricName ? printable(name.substr(0, kLongestMetricName / 2)) + "..."
                                                   : name] = omission;
  };
  for (const auto& [name, omission] : metrics.left_out) leave_out(name, omission);
  std::vector<std::tuple<bool, size_t, std::string>> claims;
  claims.reserve(metrics.reported.size());
  for (const auto& [name, tally] : metrics.reported) {
    claims.emplace_back(name != "loss" && name != "accuracy", tally.sums.size(), name);
  }
  std::ranges::sort(claims);
  size_t values = 0;
  for (const auto& [is_other, length, name] : claims) {
    if (std::ssize(sent.reported) == kMostMetrics || name.size() > kLongestMetricName ||
        values + length > kMostMetricValues) {
      leave_out(name, Omission::TooLarge);
    } else {
      values += length;
      sent.reported[name] = metrics.reported.at(name);
    }
  }
  return sent;
}

}  // namespace covey::net
