#include "cli/results.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "base/units.h"
#include "cli/metric_warnings.h"

namespace covey {
namespace {

std::string score_text(const Score& score, const std::string& split, const std::string& remark) {
  std::vector<std::string> notes;
  if (!score.is_from_program && score.has_accuracy())
    notes.push_back(fmt::format("loss {:.4f}", score.loss()));
  for (const auto& [metric, value] : score.values)
    notes.push_back(fmt::format("{}{} {:.4g}", score.is_from_program ? "pooled " : "", metric, value));
  if (!remark.empty()) notes.push_back(remark);
  const std::string ending = notes.empty() ? "" : " (" + join(notes) + ")";
  if (score.is_from_program)
    return fmt::format("{}: {}{}", split,
                       score.reported.empty() ? (score.values.empty() ? "no metrics were reported"
                                                                      : "none of the script's own metrics")
                                              : metrics_text(score),
                       ending);
  return score.has_accuracy() ? fmt::format("{} accuracy: {:.2f}%{}", split, 100 * score.accuracy(), ending)
                              : fmt::format("{} loss: {:.5g}{}", split, score.loss(), ending);
}

// By each of the metrics that the job has asked for.
void print_worst_clients(const Score& score) {
  std::vector<std::string> parts;
  for (const auto& [metric, clients] : score.worst) {
    if (score.values.contains(metric) && clients.size() > 1)
      parts.push_back(
          fmt::format("{} {:.4g} ({})", metric, clients.front().second, printable(clients.front().first)));
  }
  if (!parts.empty()) fmt::print("worst client: {}\n", join(parts));
}

// Empty if there were none.
std::string drops_text(const RunProgress& progress) {
  int64_t total = 0;
  std::vector<std::string> clients;
  for (const auto& [client, count] : progress.drops) {
    total += count;
    clients.push_back(fmt::format("{} ({})", client, count));
  }
  return total == 0 ? "" : fmt::format("{}, of {}", format_count(total, "update"), first_few(clients));
}

std::string gpu_use_text(const LoopbackResult& result) {
  if (result.gpus.empty()) {
    return result.used_gpu ? "no; it was given none" : "unknown; Covey cannot see this machine's GPUs";
  }
  std::vector<std::string> names(result.gpus.size());
  std::ranges::transform(result.gpus, names.begin(), [](const DeviceUsage& gpu) {
    return fmt::format("{} ({})", gpu.name, gpu.uuid.value_or(""));
  });
  const std::string gpus = printable(join(names));
  if (!result.used_gpu)
    return fmt::format("unknown; it held {}, whose driver does not say which processes use it", gpus);
  if (!*result.used_gpu) return fmt::format("no; it held {} and never used it", gpus);
  const int64_t peak = result.peak_memory_bytes;
  return fmt::format("yes; {}{}", gpus, peak > 0 ? ", with a peak of " + format_bytes(peak) : "");
}

}  // namespace

std::string metrics_text(const Metrics& metrics, size_t most) {
  if (!metrics.is_from_program) return fmt::format("loss {:.4g}", metrics.loss());
  std::vector<std::string> parts;
  for (const auto& [name, tally] : metrics.reported) {
    if (const std::optional<double> mean = metrics.named(name); mean && parts.size() < most) {
      parts.push_back(fmt::format("{} {:.4g}", printable(name), *mean));
    }
  }
  for (const auto& [name, tally] : metrics.reported) {
    if (!tally.is_list || parts.size() >= most) continue;
    std::vector<std::string> means;
    for (const double sum : tally.sums) means.push_back(fmt::format("{:.4g}", sum / tally.examples));
    parts.push_back(fmt::format("{} [{}]", printable(name), first_few(means)));
  }
  return join(parts);
}

std::string outcome_of(const Summary& summary) {
  const RunProgress& progress = summary.progress;
  return (progress.test         ? score_text(*progress.test, "test", "")
          : progress.validation ? score_text(*progress.validation, "validation", "")
                                : "finished") +
         (progress.epsilon ? fmt::format(", epsilon {}", *progress.epsilon) : "") +
         (progress.drops.empty() ? "" : "; dropped " + drops_text(progress));
}

void print_score(const Score& score, const std::string& split, const std::string& remark,
                 const std::string& ending) {
  fmt::print("{}{}\n", score_text(score, split, remark), ending);
  print_worst_clients(score);
  if (!score.spread) return;
  const auto shown = [&](double value) {
    return score.has_accuracy() ? fmt::format("{:.1f}%", 100 * value) : fmt::format("{:.4g}", value);
  };
  const Spread& spread = *score.spread;
  fmt::print("across {}: mean {}, std {}, min {}, 10th percentile {}, median {}, max {}\n",
             format_count(spread.clients, "client"), shown(spread.mean), shown(spread.deviation),
             shown(spread.min), shown(spread.tenth_percentile), shown(spread.median), shown(spread.max));
}

void print_result(const Summary& summary, const Path& folder) {
  const RunProgress& progress = summary.progress;
  fmt::print("finished {} in {}\n", format_count(progress.round, "round"), format_duration(progress.seconds));
  if (progress.void_rounds > 0)
    fmt::print("void: {} of them left the model as it was; metrics.jsonl says why\n", progress.void_rounds);
  if (!progress.drops.empty()) fmt::print("dropped: {}\n", drops_text(progress));
  const std::string remark =
      progress.test_round == progress.round ? "" : fmt::format("at round {}", progress.test_round);
  if (progress.test) print_score(*progress.test, "test", remark, "");
  if (progress.validation) print_score(*progress.validation, "validation", remark, "");
  if (const std::optional<BestScore>& best = progress.best) {
    fmt::print("best: {} {} {:.4g}, at round {}{}\n", best->split, printable(best->metric), best->value,
               best->round,
               summary.has_stopped_early
                   ? fmt::format("; stopped after {} with no gain", format_count(best->since, "evaluation"))
                   : "");
    std::vector<std::string> parts;
    for (const auto& [name, value] : best->test)
      parts.push_back(fmt::format("{} {:.4g}", printable(name), value));
    if (!parts.empty()) fmt::print("  its test scores: {}\n", join(parts));
  }
  if (summary.privacy) {
    fmt::print("privacy: epsilon {} at delta {}, for each {}, covering the model's weights alone\n",
               progress.epsilon.value(), summary.privacy->delta,
               summary.privacy->sampling_rate ? "client" : "example");
  }
  fmt::print("run folder: {}\n", printable(folder.string()));
  (void)std::fflush(stdout);
}

void print_loopback(const LoopbackResult& result) {
  const std::string client = "client " + in_quotes(result.client);
  const std::string time = format_duration(result.seconds);
  if (result.rounds) {
    fmt::print("loopback: {} trained for {} in {}\n", client, format_count(*result.rounds, "round"), time);
  } else {
    MetricWarnings().check(client, result.report.train);
    const std::string metrics = metrics_text(result.report.train);
    fmt::print("loopback: {} trained on {} in {}{}\n", client,
               format_count(result.report.examples, "example"), time,
               metrics.empty() ? "" : " (" + metrics + ")");
  }
  fmt::print("GPU used: {}\n", gpu_use_text(result));
}

}  // namespace covey
