// The figures at the top of the page, of one run or as a table of several.
#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr size_t kMostSettingsCompared = 4;

using Figures = std::vector<std::pair<std::string, std::string>>;

std::optional<double> mean_busy(const History& run) {
  std::optional<double> mean;
  for (const DeviceRecord& device : run.devices) {
    if (device.busy) mean = mean.value_or(0) + *device.busy / static_cast<double>(run.devices.size());
  }
  return mean;
}

// The same names for every run. A value that a run lacks is empty.
Figures figures_of(const History& run) {
  const auto shown = [](std::optional<double> value, const char* pattern, double scale = 1) {
    return value ? fmt::format(fmt::runtime(pattern), *value * scale) : "";
  };
  const auto last = [&](const char* name) {
    return run.last.contains(name) ? std::optional(run.last.at(name)) : std::nullopt;
  };
  // A program may report an accuracy out of 100.
  const auto accuracy = [&](const char* name) {
    return last(name) > 1 ? shown(last(name), "{:.4g}") : shown(last(name), "{:.2f}%", 100);
  };
  const bool is_tested = last("test/loss") || last("test/accuracy");
  const double round_seconds = run.seconds_per_round.value_or(run.round_seconds / std::max(run.rounds, 1));
  const bool has_gpu = !run.devices.empty() && !run.devices.front().uuid.empty();
  return {{"status", run.status},
          {"rounds", run.status == "finished" || !run.job.contains("rounds")
                         ? std::to_string(run.rounds)
                         : fmt::format("{} of {}", run.rounds, run.job.at("rounds"))},
          {"test accuracy", accuracy("test/accuracy")},
          {"test loss", shown(last("test/loss"), "{:.4g}")},
          {"validation accuracy", accuracy("validation/accuracy")},
          {"validation loss", shown(last("validation/loss"), "{:.4g}")},
          {"training accuracy", is_tested ? "" : accuracy("train/accuracy")},
          {"training loss", is_tested ? "" : shown(last("train/loss"), "{:.4g}")},
          {"epsilon", shown(last("privacy/epsilon"), "{:.4g}")},
          {"time", run.seconds ? format_duration(*run.seconds) : ""},
          {"a round", run.rounds == 0     ? ""
                      : round_seconds < 1 ? shown(round_seconds, "{:.3g} ms", 1e3)
                                          : format_duration(round_seconds)},
          {"GPU busy", has_gpu ? shown(mean_busy(run), "{:.0f}%", 100) : ""},
          {"CPU busy", has_gpu ? "" : shown(mean_busy(run), "{:.0f}%", 100)},
          {"updates dropped", std::to_string(run.drop_count)}};
}

Html table_of_runs(std::span<const History> runs, std::vector<std::string> keys) {
  std::vector<Figures> figures(runs.size());
  std::ranges::transform(runs, figures.begin(), figures_of);
  std::vector<std::vector<Html>> rows{{html("run")}};
  for (size_t run = 0; run < runs.size(); ++run) rows.push_back({swatch(colour(run), runs[run].label)});
  const auto add_column = [&](const std::string& name, const std::function<std::string(size_t)>& cell) {
    rows[0].push_back(html("{}", name));
    for (size_t run = 0; run < runs.size(); ++run)
      rows[run + 1].push_back(html("{}", shortened(cell(run), 40)));
  };
  // A sweep's labels already say them.
  std::erase_if(keys, [&](const std::string& key) {
    return std::ranges::all_of(
        runs, [&](const History& run) { return run.label.find(key + "=") != std::string::npos; });
  });
  const auto last_shown = keys.begin() + std::min<int64_t>(std::ssize(keys), kMostSettingsCompared);
  for (const std::string& key : std::span(keys.begin(), last_shown)) {
    add_column(key, [&](size_t run) { return setting_of(runs[run], key); });
  }
  const std::vector<std::string> more(last_shown, keys.end());
  for (size_t column = 0; column < figures[0].size(); ++column) {
    if (std::ranges::all_of(figures, [&](const Figures& own) { return own[column].second.empty(); }))
      continue;
    add_column(figures[0][column].first, [&](size_t run) { return figures[run][column].second; });
  }
  Html section = table(rows);
  return more.empty() ? section : section += html("<p>The jobs also differ in {}.</p>\n", join(more));
}

}  // namespace

Html overview_section(std::span<const History> runs) {
  Html section;
  if (runs.size() > 1) {
    section = table_of_runs(runs, differing_settings(runs));
  } else {
    for (const auto& [name, value] : figures_of(runs[0])) {
      if (!value.empty()) section += html("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
    }
    section = html("<dl>{}</dl>\n", section);
  }
  for (const History& run : runs) {
    const std::string whose = runs.size() > 1 ? run.label + ": " : "";
    if (!run.error.empty()) section += html("<p class=alert>{}{}</p>\n", whose, run.error);
    if (run.damaged_lines == 0) continue;
    section += html("<p class=alert>{}Left out of this page: {} of metrics.jsonl.</p>\n", whose,
                    format_count(run.damaged_lines, "damaged line"));
  }
  return section;
}

}  // namespace covey::report
