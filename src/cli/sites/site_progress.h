// What a site or a peer says of its own training.
#pragma once

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/metric_warnings.h"
#include "cli/results.h"
#include "net/terms.h"
#include "net/transport/metric_limits.h"

namespace covey {

class SiteProgress {
 public:
  void operator()(const net::Task& task, const net::Answer& answer) {
    const ClientReport& report = answer.report;
    if (!report.fault.empty()) {
      return log::warning(
          fmt::format("{}: this site's answer is dropped: {}", task.describe(), report.fault));
    }
    metric_warnings_.check(task.describe(), net::within_limits(report.train));
    if (task.kind != net::Task::Kind::Train || answer.has_finished ||
        (has_spoken_ && since_line_.seconds() < 10))
      return;
    has_spoken_ = true;
    since_line_.restart();
    const std::string metrics = metrics_text(report.train, 2);
    const int64_t examples = answer.used_examples ? *answer.used_examples : report.examples;
    log::note(fmt::format("{}: trained{} in {}{}", task.describe(),
                          examples > 0 ? " on " + format_count(examples, "example") : "",
                          format_duration(report.placement.value().seconds),
                          metrics.empty() ? "" : " (" + metrics + ")"));
  }

 private:
  MetricWarnings metric_warnings_;
  bool has_spoken_ = false;
  Stopwatch since_line_;
};

}  // namespace covey
