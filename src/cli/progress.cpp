#include "cli/progress.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/results.h"

namespace covey {
namespace {

constexpr double kLiveSeconds = 0.2;
constexpr int kMostDroppedNamed = 10;

// A model this many times worse than guessing has been thrown off by its steps.
constexpr double kDivergingLossRatio = 20;

// Empty for a loss with no scale of its own.
std::optional<double> loss_of_guessing(const std::string& loss, int classes) {
  if (loss == "mse" || loss == kOwnLoss) return std::nullopt;
  return std::log(loss == "binary_cross_entropy" ? 2 : classes);
}

std::optional<double> stated_pace() {
  return parse_number(value_of(own_environment(), "COVEY_PROGRESS_SECONDS"));
}

}  // namespace

Progress::Progress(const RunView& run)
    : job_(run.job),
      prefix_(run.label.empty() ? "" : run.label + ": "),
      summary_(run.summary),
      usual_loss_(loss_of_guessing(run.job.model.loss, run.classes)),
      live_(log::on_terminal()) {
  if (const std::optional<PrivacyTerms> terms = summary_().privacy) {
    const std::string unit =
        terms->sampling_rate
            ? fmt::format("each client is drawn with probability {:.4g}", *terms->sampling_rate)
            : "DP-SGD, for each example";
    log::note(prefix_ + fmt::format("private: {}; clip {}, noise multiplier {}", unit,
                                    terms->clip ? fmt::format("{}", *terms->clip) : "adaptive",
                                    terms->noise_multiplier));
  }
}

void Progress::operator()(const RoundRecord& record, bool shows_line) {
  warn(record);
  const std::string round = fmt::format("round {}", record.round);
  if (!job_.privacy) metric_warnings_.check(prefix_ + round, record.train);
  if (record.scores.test) metric_warnings_.check(prefix_ + "the evaluation of " + round, *record.scores.test);
  const double now = watch_.seconds();
  const bool last = record.round == job_.rounds;
  if (!shows_line || (now < next_line_at_ && !last)) return;
  next_line_at_ = now + (live_ ? kLiveSeconds : stated_pace().value_or(std::clamp(now / 10, 5.0, 60.0)));
  (live_ && !last ? log::status : log::note)(prefix_ + line(record));
}

void Progress::warn(const RoundRecord& record) {
  // A local program's faults are reported with its log.
  if (job_.trainer && job_.role == JobRole::Simulation) return;
  if (!record.why_void.empty())
    return log::warning(
        fmt::format("round {} leaves the model as it was: {}", record.round, record.why_void));
  for (const auto& [name, reason] : record.dropped) {
    if (dropped_named_ == kMostDroppedNamed) break;
    log::warning(prefix_ + fmt::format("round {}: dropped client {}: {}{}", record.round, in_quotes(name),
                                       reason,
                                       ++dropped_named_ == kMostDroppedNamed
                                           ? " (any more are named only in metrics.jsonl)"
                                           : ""));
  }
  if (record.dropped_some && !std::exchange(warned_of_unnamed_, true)) {
    log::warning(prefix_ +
                 fmt::format("updates are being dropped{}; a private run neither names nor counts them",
                             job_.role == JobRole::Simulation ? " for a NaN or an infinity"
                                                              : ", as late or unusable"));
  }
  // A program's loss has no known scale.
  if (record.train.count == 0 || job_.trainer) return;
  if (!usual_loss_) usual_loss_ = record.train.loss();
  if (!warned_of_loss_ && record.train.loss() > kDivergingLossRatio * *usual_loss_) {
    warned_of_loss_ = true;
    log::warning(prefix_ + fmt::format("training seems to have diverged: the loss is {:.3g} in round {}; {}",
                                       record.train.loss(), record.round, lower_learning_rate_hint(job_)));
  }
}

std::string Progress::line(const RoundRecord& record) {
  const Summary summary = summary_();
  const double rate = summary.rounds_per_second.value_or(0);
  const std::optional<Score>& test =
      summary.progress.test ? summary.progress.test : summary.progress.validation;
  const Metrics& metrics = test ? *test : record.train;
  const bool has_end = job_.rounds != kOpenEnded;
  std::vector<std::string> parts{
      fmt::format("round {}{}", record.round, has_end ? fmt::format("/{}", job_.rounds) : ""),
      rate >= 1 ? fmt::format("{:.{}f}/s", rate, rate < 100 ? 1 : 0) : format_duration(1 / rate) + " each"};
  if (has_end) parts.push_back(format_duration((job_.rounds - record.round) / rate) + " left");
  if (!record.leader.empty()) parts.push_back("led by " + printable(record.leader));
  const char* kind = summary.progress.test ? "test" : test ? "validation" : "train";
  if (metrics.is_from_program) {
    if (const std::string text = metrics_text(metrics, 2); !text.empty()) {
      parts.push_back(fmt::format("{} {}", kind, text));
    }
  } else if (metrics.has_accuracy()) {
    parts.push_back(fmt::format("{} accuracy {:.1f}%", kind, 100 * metrics.accuracy()));
  } else if (metrics.count > 0) {
    parts.push_back(fmt::format("{} loss {:.4g}", kind, metrics.loss()));
  }
  if (record.epsilon) parts.push_back(fmt::format("epsilon {:.3g}", *record.epsilon));
  double busy = 0;
  for (const DeviceShare& device : summary.devices) {
    busy += device.busy.value_or(0) / static_cast<double>(summary.devices.size());
  }
  if (busy > 0) {
    const int64_t count = std::ssize(summary.devices);
    const char* device = summary.devices[0].usage.kind == "cuda" ? "GPU" : "CPU";
    parts.push_back(
        fmt::format("{} busy {:.0f}%", count > 1 ? format_count(count, device) : device, 100 * busy));
  }
  return join(parts, " | ");
}

}  // namespace covey
