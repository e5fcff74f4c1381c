// Statistics as `covey stats --json` gives them, and what a job learns from them.
#pragma once

#include <nlohmann/json.hpp>

#include "app/statistics/findings.h"

namespace covey {

using StatisticsJson = nlohmann::ordered_json;

struct ColumnNames {
  std::vector<std::string> columns;
  std::vector<std::string> classes;  // may be empty
};

// What clients are asked to count their histograms over: three deviations each way, by the pooled moments.
Summands ranges_of(const Summands& moments, int columns);

// Of one client, or of all. With no moments, a column's mean and deviation are estimated from its histogram.
StatisticsJson describe_columns(const ColumnNames& names, const Summands& moments, const Summands& ranges,
                                const Summands& histograms);

using NamedFindings = std::vector<std::pair<std::string, net::Finding>>;
StatisticsJson whole_statistics(StatisticsJson overall, StatisticsJson clients,
                                const NamedFindings& findings);

// Of a simulation's clients.
StatisticsJson statistics_of(const LoadedData& loaded);

}  // namespace covey
