#include "app/statistics/survey.h"

#include <cmath>

#include "app/load_data.h"
#include "app/load_job.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "base/versioned_json.h"

namespace covey {
namespace {

// Under privacy no site tells its moments, so the job's own scaling must say where the values lie.
Summands stated_moments(const Dataset& dataset) {
  Summands moments;
  for (size_t column = 0; column < dataset.mean.size(); ++column) {
    const double mean = dataset.mean[column];
    for (const double number : {1.0, 0.0, mean, mean * mean + std::pow(dataset.deviation[column], 2)})
      moments.reals[kMoments].push_back(number);
  }
  return moments;
}

void tell_of(const NamedFindings& findings, bool may_stop) {
  for (const auto& [site, finding] : findings)
    log::warning(fmt::format("the site {}: {}", in_quotes(site), finding.text));
  const auto grave = std::ranges::find_if(findings, [](const auto& entry) { return entry.second.is_grave; });
  if (grave == findings.end() || !may_stop) return;
  throw failure(
      fmt::format("before round 1, the site {} finds that {}", in_quotes(grave->first), grave->second.text),
      "have that site mend its data, leaving a cell empty for a missing value; or if it is sound, set "
      "server.screen: false; then go on with --resume. To do without that site, start a new run");
}

}  // namespace

Survey::Survey(const Job& job, Path file) : job_(job), file_(std::move(file)) {
  if (!std::filesystem::exists(file_)) return;
  read_versioned_json(file_, 1, "restore it from a copy", [&](const nlohmann::json& stored) {
    stored.at("overall").at("columns");
    statistics_ = StatisticsJson::parse(read_file(file_));
  });
}

bool Survey::is_done() const {
  const std::lock_guard lock(mutex_);
  return !statistics_.is_null() || !failure_.empty();
}

bool Survey::comes_first(const Job& job) {
  return !job.trainer && !job.is_private() && !job.data.synthetic && !job.data.text && job.server.screens;
}

void Survey::take(net::RemoteTrainer& trainer, const Dataset& described,
                  const std::function<std::vector<std::string>()>& columns, bool may_stop) {
  const net::SiteSum moments = job_.is_private() ? net::SiteSum() : trainer.sum_statistics({});
  const bool is_described = described.tokens == 0 && described.shape[0] <= kMostDescribedColumns;
  const int count = is_described ? static_cast<int>(described.shape[0]) : 0;
  Summands known = ranges_of(job_.is_private() ? stated_moments(described) : moments.summands, count);
  known.reals[kExampleCount] = {moments.summands.real(kExampleCount)};
  known.counts = moments.summands.counts;
  const net::SiteSum histograms = moments.why_none.empty() ? trainer.sum_statistics(known) : moments;
  if (!histograms.why_none.empty()) {
    log::warning("there are no statistics of the sites' data: " + histograms.why_none);
    const std::lock_guard lock(mutex_);
    failure_ = histograms.why_none;
    return;
  }
  std::vector<std::string> left_out;
  for (const ClientReport& report : histograms.reports) {
    if (!report.fault.empty())
      left_out.push_back(fmt::format("{} ({})", job_.clients.name(report.client), report.fault));
  }
  if (!left_out.empty())
    log::warning("the statistics, and the comparison of columns, leave out " + first_few(left_out));
  NamedFindings findings;
  for (const auto& [site, own] : histograms.findings) {
    for (const net::Finding& finding : own) findings.emplace_back(job_.clients.name(site), finding);
  }
  tell_of(findings, may_stop && job_.server.screens);
  ColumnNames names{{}, described.class_names};
  if (is_described) names.columns = input_names(columns(), job_.data.categories, described.shape);
  StatisticsJson whole =
      whole_statistics(describe_columns(names, moments.summands, known, histograms.summands),
                       StatisticsJson::array(), findings);
  whole["sites"] = std::ranges::count(histograms.reports, "", &ClientReport::fault);
  whole["noised"] = job_.is_private();
  keep(std::move(whole));
}

void Survey::keep(StatisticsJson statistics) {
  write_atomically(file_, json_text(statistics, 1) + "\n");
  const std::lock_guard lock(mutex_);
  statistics_ = std::move(statistics);
}

std::string Survey::ask(const std::optional<std::string>& site) {
  if (job_.trainer)
    throw bad_input("the sites of this job train with programs, whose data Covey does not read",
                    "ask the programs");
  if (job_.privacy)
    throw bad_input("statistics have no noise, and would void this job's privacy", "ask under another job");
  is_wanted_ = true;
  const std::lock_guard lock(mutex_);
  if (!failure_.empty())
    throw bad_input("there are no statistics: " + failure_, "resume the server once its sites are back");
  if (statistics_.is_null()) return "";
  StatisticsJson shown = statistics_;
  shown["findings"] = StatisticsJson::array();
  for (const StatisticsJson& finding : statistics_.value("findings", StatisticsJson::array())) {
    if (!site || finding.at("client") == *site) shown["findings"].push_back(finding);
  }
  return json_text(shown);
}

void Survey::settle(Document& job) const {
  if (statistics_.is_null())
    throw failure("the job's scaling cannot be learnt: " + failure_,
                  "once those sites can take part, go on with --resume");
  const DataSpec& spec = job_.data;
  const StatisticsJson& columns = statistics_.at("overall").at("columns");
  std::vector<float> fills;
  std::vector<float> means;
  std::vector<float> deviations;
  std::string earlier_feature;
  for (const StatisticsJson& column : columns) {
    const std::string name = column.at("name");
    if (column.at("mean").is_null()) {
      throw bad_input(
          fmt::format("no site has enough values of the column {} to tell its mean", in_quotes(name)),
          "leave it out of data.features, or state the numbers");
    }
    // The inputs of a category are one column of the table.
    const auto category = std::ranges::find_if(spec.categories, [&](const auto& entry) {
      return lower_case(name).starts_with(lower_case(entry.first) + "=");
    });
    const std::string feature = category != spec.categories.end() ? category->first : name;
    const double mean = column.at("mean");
    if (std::exchange(earlier_feature, feature) != feature) fills.push_back(static_cast<float>(mean));
    // The scaling is that of the column once it is filled.
    const size_t given = spec.fill_values.size();
    const double fill = given > 0 ? spec.fill_values[std::min(fills.size(), given) - 1] : mean;
    const double share = column.at("missing").get<double>() /
                         (column.at("missing").get<double>() + column.at("count").get<double>());
    const double variance =
        (1 - share) * (std::pow(column.at("std").get<double>(), 2) + share * std::pow(fill - mean, 2));
    means.push_back(static_cast<float>(std::lerp(mean, fill, share)));
    deviations.push_back(
        std::isnormal(static_cast<float>(std::sqrt(variance))) ? static_cast<float>(std::sqrt(variance)) : 1);
  }
  if (columns.empty()) {
    throw job_.error(
        "data",
        fmt::format("sites sum the statistics of at most {} columns, and of no text", kMostDescribedColumns),
        "state data.mean, data.std and data.missing as numbers");
  }
  if (spec.missing == "mean") job.set("data.missing", list_of(fills));
  if (!spec.learns_scaling) return;
  job.set("data.mean", list_of(means));
  job.set("data.std", list_of(deviations));
}

Job job_before_statistics(const Job& job) {
  const DataSpec& spec = job.data;
  if (spec.missing == "mean" && spec.shape.size() > 1) {
    throw job.error("data.missing", "'mean' is summed over sites only for a table whose shape is its columns",
                    "state the numbers; a simulation's run folder has them in its job.yaml");
  }
  Document document = job.written;
  if (spec.missing == "mean") document.set("data.missing", list_of({0}));
  if (spec.learns_scaling) {
    document.set("data.mean", list_of({0}));
    document.set("data.std", list_of({1}));
  }
  return job_of(document, job.file, job.role);
}

}  // namespace covey
