// A comparison on the page, and as tables and figures of its own.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "record/csv.h"
#include "record/report/chart.h"
#include "record/report/sections.h"

namespace covey::report {
namespace {

constexpr size_t kMostSeedBands = 10;

std::vector<Curve> curves_of(const Comparison& comparison, const std::string& name) {
  std::vector<Curve> curves;
  for (size_t index = 0; index < comparison.settings.size(); ++index) {
    const Setting& setting = comparison.settings[index];
    if (setting.curves.contains(name))
      curves.push_back({setting.label, colour(index), &setting.curves.at(name), setting.is_reference});
  }
  return curves;
}

std::string title_of(std::string name) {
  name[name.find('/')] = ' ';
  return name;
}

std::optional<OverSeeds> final_of(const Setting& setting, const std::string& name) {
  return setting.finals.contains(name) ? std::optional(setting.finals.at(name)) : std::nullopt;
}

Html cell_of(const std::optional<OverSeeds>& value) {
  if (!value) return {};
  return value->deviation ? html("{:.4g}&nbsp;±&nbsp;{:.2g}", value->mean, *value->deviation)
                          : html("{:.4g}", value->mean);
}

Html table_of_settings(const Comparison& comparison) {
  std::vector<std::vector<Html>> rows{{html("setting"), html("runs")}};
  for (const std::string& name : comparison.scores) rows[0].push_back(html("{}", title_of(name)));
  for (const char* heading : {"worst client", "rounds to target", "bytes to target"})
    rows[0].push_back(html(heading));
  for (const Setting& setting : comparison.settings) {
    const int finished = setting.runs - setting.unfinished;
    std::vector<Html> row{swatch(colour(rows.size() - 1), shortened(setting.label, 200)),
                          setting.unfinished > 0 ? html("{} of {} finished", finished, setting.runs)
                                                 : html("{}", setting.runs)};
    for (const std::string& name : comparison.scores) row.push_back(cell_of(final_of(setting, name)));
    row.push_back(cell_of(setting.worst_client));
    row.push_back(setting.is_reference || finished == 0 ? Html()
                  : setting.reached == 0                ? html("never")
                  : setting.reached < finished
                      ? html("{:.4g}, in {} of {}", setting.rounds_to_target, setting.reached, finished)
                      : html("{:.4g}", setting.rounds_to_target));
    row.push_back(setting.bytes_to_target ? html("{}", format_bytes(*setting.bytes_to_target)) : Html());
    rows.push_back(std::move(row));
  }
  return table(rows);
}

std::string number_cell(std::optional<double> value) {
  return value && !std::isnan(*value) ? fmt::format("{}", *value) : "";
}

std::string scores_csv(const Comparison& comparison) {
  std::vector<std::string> heading{"setting", "runs", "finished"};
  for (const std::string& name : comparison.scores)
    heading.insert(heading.end(), {csv_text(name), csv_text(name + " std")});
  heading.insert(heading.end(), {"metric", "worst client", "worst client std", "target", "reached",
                                 "rounds to target", "bytes to target"});
  std::string text = csv_row(heading);
  for (const Setting& setting : comparison.settings) {
    std::vector<std::string> row{csv_text(setting.label), std::to_string(setting.runs),
                                 std::to_string(setting.runs - setting.unfinished)};
    const auto add = [&](const std::optional<OverSeeds>& value) {
      row.insert(row.end(),
                 {value ? number_cell(value->mean) : "", value ? number_cell(value->deviation) : ""});
    };
    for (const std::string& name : comparison.scores) add(final_of(setting, name));
    row.push_back(csv_text(comparison.metric));
    add(setting.worst_client);
    row.insert(row.end(),
               {number_cell(comparison.target), setting.is_reference ? "" : std::to_string(setting.reached),
                setting.reached > 0 ? number_cell(setting.rounds_to_target) : "",
                number_cell(setting.bytes_to_target)});
    text += csv_row(row);
  }
  return text;
}

std::string curves_csv(const Comparison& comparison) {
  std::string text = csv_row({"setting", "score", "round", "mean", "least", "greatest"});
  for (const Setting& setting : comparison.settings) {
    if (setting.is_reference) continue;
    for (const auto& [name, curve] : setting.curves) {
      for (const Bucket& point : curve)
        text += csv_row({csv_text(setting.label), csv_text(name), number_cell(point.round),
                         number_cell(point.mean), number_cell(point.low), number_cell(point.high)});
    }
  }
  return text;
}

}  // namespace

Html comparison_section(const Comparison& comparison) {
  Html charts;
  for (const std::string& name : comparison.scores) {
    if (const std::vector<Curve> curves = curves_of(comparison, name); !curves.empty())
      charts += line_chart(title_of(name), curves, true, kMostSeedBands);
  }
  return html(
      "<h2>Settings, best first</h2>\n{}<p>Final scores are the mean and deviation over seeds, and a band "
      "spans the seeds. "
      "The order, the worst client and the target are by {}{}.</p>\n<div class=charts>{}</div>\n",
      table_of_settings(comparison), title_of(comparison.metric),
      std::isnan(comparison.target) ? "" : fmt::format("; the target is {:.4g}", comparison.target), charts);
}

void write_comparison_files(const Comparison& comparison, const Path& folder) {
  make_folder(folder);
  write_atomically(folder / "scores.csv", scores_csv(comparison));
  write_atomically(folder / "curves.csv", curves_csv(comparison));
  for (const std::string& name : comparison.scores) {
    // A program names its own metrics.
    std::string file = name.substr(0, 100);
    std::ranges::replace_if(
        file, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
    if (const std::vector<Curve> curves = curves_of(comparison, name); !curves.empty())
      write_atomically(folder / (file + ".svg"), chart_file(title_of(name), curves, kMostSeedBands));
  }
}

}  // namespace covey::report
