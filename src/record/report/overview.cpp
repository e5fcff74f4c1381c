// The figures at the top of the page, and the curves under them.
#include <algorithm>
#include <set>

#include "base/units.h"
#include "record/report/chart.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr size_t kMostCharts = 12;
constexpr size_t kMostSettingsCompared = 6;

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
  const bool is_quick = run.seconds_per_round < 1;
  const bool has_gpu = !run.devices.empty() && !run.devices.front().uuid.empty();
  return {{"status", run.status},
          {"rounds", std::to_string(run.rounds)},
          {"test accuracy", accuracy("test/accuracy")},
          {"test loss", shown(last("test/loss"), "{:.4g}")},
          {"training accuracy", is_tested ? "" : accuracy("train/accuracy")},
          {"training loss", is_tested ? "" : shown(last("train/loss"), "{:.4g}")},
          {"epsilon", shown(last("privacy/epsilon"), "{:.4g}")},
          {"time", run.seconds ? format_duration(*run.seconds) : ""},
          {"a round", is_quick ? shown(run.seconds_per_round, "{:.3g} ms", 1e3)
                               : format_duration(run.seconds_per_round.value_or(0))},
          {"GPU busy", has_gpu ? shown(mean_busy(run), "{:.0f}%", 100) : ""},
          {"CPU busy", has_gpu ? "" : shown(mean_busy(run), "{:.0f}%", 100)},
          {"updates dropped", std::to_string(run.drop_count)}};
}

std::string setting_of(const History& run, const std::string& key) {
  return run.job.contains(key) ? run.job.at(key) : "";
}

std::vector<std::string> differing_settings(std::span<const History> runs) {
  std::set<std::string> keys;
  for (const History& run : runs) {
    for (const auto& [key, value] : run.job) {
      const auto differs = [&, &name = key, &own = value](const History& other) {
        return !other.job.empty() && setting_of(other, name) != own;
      };
      if (key != "name" && key != "rounds" && !keys.contains(key) && std::ranges::any_of(runs, differs))
        keys.insert(key);
    }
  }
  std::vector<std::string> ordered(keys.begin(), keys.end());
  // Those that every run has say most.
  std::ranges::stable_partition(ordered, [&](const std::string& key) {
    return std::ranges::all_of(runs, [&](const History& run) { return run.job.contains(key); });
  });
  ordered.resize(std::min(ordered.size(), kMostSettingsCompared));
  return ordered;
}

Html comparison(std::span<const History> runs) {
  std::vector<Figures> figures(runs.size());
  std::ranges::transform(runs, figures.begin(), figures_of);
  std::vector<std::vector<Html>> rows{{html("run")}};
  for (size_t run = 0; run < runs.size(); ++run) rows.push_back({swatch(colour(run), runs[run].label)});
  const auto add_column = [&](const std::string& name, const std::function<std::string(size_t)>& cell) {
    rows[0].push_back(html("{}", name));
    for (size_t run = 0; run < runs.size(); ++run)
      rows[run + 1].push_back(html("{}", shortened(cell(run), 40)));
  };
  for (const std::string& key : differing_settings(runs)) {
    // A sweep's labels already say it.
    const auto says_it = [&](const History& run) { return run.label.find(key + "=") != std::string::npos; };
    if (std::ranges::all_of(runs, says_it)) continue;
    add_column(key, [&](size_t run) { return setting_of(runs[run], key); });
  }
  for (size_t column = 0; column < figures[0].size(); ++column) {
    if (std::ranges::all_of(figures, [&](const Figures& own) { return own[column].second.empty(); }))
      continue;
    add_column(figures[0][column].first, [&](size_t run) { return figures[run][column].second; });
  }
  return table(rows);
}

// Without their split: accuracy and loss first, and then a program's own.
std::vector<std::string> metric_names(std::span<const History> runs) {
  std::set<std::string> found;
  for (const History& run : runs) {
    for (const auto& entry : run.curves) {
      const std::string& name = entry.first;
      if (name.starts_with("train/") || name.starts_with("test/"))
        found.insert(name.substr(name.find('/') + 1));
    }
  }
  std::vector<std::string> names(found.begin(), found.end());
  std::ranges::stable_partition(names,
                                [](const std::string& name) { return name == "accuracy" || name == "loss"; });
  names.resize(std::min(names.size(), kMostCharts));
  return names;
}

Html chart_of_runs(std::span<const History> runs, const std::string& name, const std::string& title) {
  std::vector<Curve> curves;
  for (size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].curves.contains(name))
      curves.push_back({runs[run].label, colour(run), &runs[run].curves.at(name)});
  }
  return curves.empty() ? Html() : line_chart(title, curves, false);
}

Html chart_of_splits(const History& run, const std::string& name) {
  std::vector<Curve> curves;
  for (const std::string split : {"train", "test"}) {
    const auto found = run.curves.find(fmt::format("{}/{}", split, name));
    if (found != run.curves.end()) curves.push_back({split, colour(split == "test" ? 1 : 0), &found->second});
  }
  return line_chart(name, curves, true);
}

}  // namespace

Html overview_section(std::span<const History> runs) {
  Html section;
  if (runs.size() > 1) {
    section = comparison(runs);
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

Html curves_section(std::span<const History> runs) {
  Html charts;
  for (const std::string& name : metric_names(runs)) {
    if (runs.size() == 1) {
      charts += chart_of_splits(runs[0], name);
      continue;
    }
    for (const char* split : {"test", "train"}) {
      charts += chart_of_runs(runs, fmt::format("{}/{}", split, name), fmt::format("{} {}", split, name));
    }
  }
  charts += chart_of_runs(runs, "privacy/epsilon", "privacy spent (epsilon)");
  charts += chart_of_runs(runs, "round/seconds", "seconds a round");
  return charts.markup.empty() ? Html() : html("<h2>Curves</h2>\n<div class=charts>{}</div>\n", charts);
}

}  // namespace covey::report
