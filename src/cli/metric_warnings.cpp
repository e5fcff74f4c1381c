#include "cli/metric_warnings.h"

#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {

void MetricWarnings::check(const std::string& when, const Metrics& metrics) {
  std::map<Omission, std::vector<std::string>> missing;
  for (const auto& [name, omission] : metrics.left_out) {
    if (!metrics.reported.contains(name)) missing[omission].push_back(name);
  }
  for (const auto& [omission, names] : missing) {
    if (!told_.insert(omission).second) continue;
    log::warning(
        fmt::format("{}: metrics that are {} are left out: {}", when, describe(omission), first_few(names)));
  }
  if (metrics.count == 0) {
    if (metrics.reported.empty() || std::exchange(has_told_of_no_examples_, true)) return;
    return log::warning(when +
                        ": every client counted 0 examples, so their metrics weigh the same; have the "
                        "program give its count of examples");
  }
  for (const auto& [name, tally] : metrics.reported) {
    if (tally.examples == static_cast<double>(metrics.count) || std::exchange(has_told_of_partial_, true))
      continue;
    log::warning(
        fmt::format("{}: the metric {} covers only {:.0f} of {}: other clients sent none, a NaN, or a "
                    "list of another length",
                    when, in_quotes(name), tally.examples, format_count(metrics.count, "example")));
  }
}

}  // namespace covey
