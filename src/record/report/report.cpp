#include "record/report/report.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "record/report/sections.h"
#include "record/run_folder.h"

namespace covey {
namespace report {
namespace {

namespace fs = std::filesystem;

// Every page starts so, which is how one is told from a user's own file.
constexpr std::string_view kOpening = "<!doctype html><!-- covey report -->";
constexpr int kLiveSeconds = 10;
constexpr size_t kMostRuns = 256;
constexpr size_t kMostRunsInDetail = 12;

constexpr const char* kStyle =
#include "report_style.inc"  // made from style.css by the build
    ;

bool holds_run(const Path& folder) {
  std::error_code unreadable;
  const RunFiles files(folder);
  return fs::exists(files.metrics(), unreadable) || fs::exists(files.summary(), unreadable);
}

std::vector<Path> runs_in(const Path& folder) {
  if (holds_run(folder)) return {folder};
  std::vector<Path> runs;
  std::error_code problem;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, problem)) {
    if (holds_run(entry.path())) runs.push_back(entry.path());
  }
  if (runs.empty()) {
    throw bad_input(
        fmt::format("{}: {}", folder.string(), problem ? problem.message() : "there is no run in it"),
        "name a folder that holds metrics.jsonl, or a folder of those, such as a sweep's");
  }
  std::ranges::sort(
      runs, [](const Path& one, const Path& other) { return strverscmp(one.c_str(), other.c_str()) < 0; });
  return runs;
}

std::string folder_name(const Path& folder) {
  return fs::weakly_canonical(folder).filename();
}

std::vector<History> read_runs(const std::vector<Path>& folders) {
  std::vector<Path> paths;
  for (const Path& folder : folders) std::ranges::copy(runs_in(folder), std::back_inserter(paths));
  if (paths.size() > kMostRuns) {
    throw bad_input(fmt::format("a page compares at most {} runs, and these are {}", kMostRuns, paths.size()),
                    "name fewer");
  }
  std::vector<std::string> names(paths.size());
  std::ranges::transform(paths, names.begin(), folder_name);
  std::vector<History> runs;
  for (size_t index = 0; index < paths.size(); ++index) {
    runs.push_back(read_history(paths[index], paths.size() > kMostRunsInDetail ? 100 : 400));
    runs.back().label = std::ranges::count(names, names[index]) == 1 ? names[index] : paths[index].string();
  }
  return runs;
}

Html details_of(const History& run) {
  Html details;
  for (const auto section : {worst_clients_section, holdings_section, timeline_section, devices_section,
                             drops_section, privacy_section, job_section}) {
    details += section(run);
  }
  return details;
}

std::string page_of(const std::vector<History>& runs, const std::optional<Comparison>& comparison,
                    const std::string& title, bool reloads) {
  Html body = comparison ? comparison_section(*comparison) : Html();
  if (comparison) body += html("<h2>Runs</h2>\n");
  body += overview_section(runs);
  body += curves_section(runs);
  if (runs.size() <= kMostRunsInDetail) body += time_section(runs);
  if (runs.size() == 1) {
    body += details_of(runs[0]);
  } else if (runs.size() > kMostRunsInDetail) {
    body += html("<p>Each run's own report.html shows its time, data, devices and dropped clients.</p>\n");
  } else {
    body += html("<h2>Each run</h2>\n");
    for (const History& run : runs)
      body += html("<details><summary>{}</summary>\n{}</details>\n", run.label, details_of(run));
  }
  return html(
             "{0}\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n"
             "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
             "'unsafe-inline'; img-src data:\">\n"
             "{5}<link rel=icon href='data:,'><title>{1}</title>\n<style>{2}</style>\n<h1>{1}</h1>\n<p>A "
             "Covey "
             "report of {3}.</p>\n{4}</html>\n",
             Html{std::string(kOpening)}, title, Html{kStyle}, format_count(std::ssize(runs), "run"), body,
             Html{reloads ? fmt::format("<meta http-equiv=refresh content={}>", kLiveSeconds) : ""})
      .markup;
}

void refuse_to_replace(const Path& path) {
  std::error_code unreachable;
  if (!fs::exists(path, unreachable)) return;
  std::string opening(kOpening.size(), ' ');
  if (fs::is_regular_file(path)) {
    if (fs::is_empty(path)) return;
    std::ifstream(path).read(opening.data(), std::ssize(opening));
  }
  if (opening == kOpening) return;
  throw bad_input(fmt::format("{} exists, and is not a report of Covey's", path.string()),
                  "name another file with `covey report --out`, or remove that one");
}

}  // namespace
}  // namespace report

Path write_report(const std::vector<Path>& folders, const ReportOptions& options) {
  const std::vector<report::History> runs = report::read_runs(folders);
  const std::optional<report::Comparison> comparison = report::compare(runs, options.metric, options.target);
  Path path = options.out.value_or(RunFiles(folders.size() == 1 ? folders[0] : Path()).report());
  report::refuse_to_replace(path);
  if (path.has_parent_path()) make_folder(path.parent_path());
  write_atomically(path,
                   report::page_of(runs, comparison,
                                   folders.size() == 1 ? report::folder_name(folders[0]) : "Runs compared",
                                   options.reloads));
  if (comparison)
    report::write_comparison_files(*comparison, path.parent_path() / (path.stem().string() + "-files"));
  return path;
}

void LiveReport::write_if_due() {
  if (since_written_.seconds() < std::max<double>(report::kLiveSeconds, 100 * last_seconds_)) return;
  since_written_.restart();
  leave_report(folder_, true);
  last_seconds_ = since_written_.seconds();
}

void leave_report(const Path& folder, bool reloads) {
  try {
    write_report({folder}, {.reloads = reloads});
  } catch (const std::exception& error) {
    log::warning(fmt::format("there is no new report: {}", error.what()));
  }
}

}  // namespace covey
