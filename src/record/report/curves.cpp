// Which curves are drawn, and on which charts.
#include <algorithm>
#include <set>

#include "record/report/chart.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr size_t kMostCharts = 12;

// Without their split: accuracy and loss first, and then a program's own.
std::vector<std::string> metric_names(std::span<const History> runs) {
  std::set<std::string> found;
  for (const History& run : runs) {
    for (const auto& entry : run.curves) {
      const std::string& name = entry.first;
      if (name.starts_with("train/") || name.starts_with("test/") || name.starts_with("validation/"))
        found.insert(name.substr(name.find('/') + 1));
    }
  }
  std::vector<std::string> names(found.begin(), found.end());
  std::stable_partition(names.begin(), names.end(),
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
  for (size_t index = 0; const std::string split : {"train", "test", "validation"}) {
    const auto found = run.curves.find(fmt::format("{}/{}", split, name));
    if (found != run.curves.end()) curves.push_back({split, colour(index), &found->second});
    ++index;
  }
  return line_chart(name, curves, true);
}

}  // namespace

Html curves_section(std::span<const History> runs) {
  Html charts;
  for (const std::string& name : metric_names(runs)) {
    if (runs.size() == 1) {
      charts += chart_of_splits(runs[0], name);
      continue;
    }
    for (const char* split : {"test", "validation", "train"}) {
      charts += chart_of_runs(runs, fmt::format("{}/{}", split, name), fmt::format("{} {}", split, name));
    }
  }
  charts += chart_of_runs(runs, "privacy/epsilon", "privacy spent (epsilon)");
  charts += chart_of_runs(runs, "privacy/clip", "adaptive clip");
  charts += chart_of_runs(runs, "round/seconds", "seconds a round");
  return charts.markup.empty() ? Html() : html("<h2>Curves</h2>\n<div class=charts>{}</div>\n", charts);
}

}  // namespace covey::report
