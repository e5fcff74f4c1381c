#include "app/statistics/summary.h"

#include <cmath>

#include "app/load_data.h"

namespace covey {
namespace {

// Noise can take a count below zero.
int64_t shown_count(double count) {
  return std::llround(std::clamp(count, 0.0, 0x1p60));
}

std::vector<double> list_in(const Summands& summands, const char* name, size_t size) {
  std::vector<double> list = summands.reals.contains(name) ? summands.reals.at(name) : std::vector<double>();
  list.resize(size);
  return list;
}

// Each value is taken to lie at the middle of its bin.
ColumnMoments estimated_moments(std::span<const double> bins, double low, double width) {
  ColumnMoments moments{.gaps = bins.back()};
  for (int bin = 0; bin < kHistogramBins; ++bin) {
    const double middle = low + (bin + 0.5) * width;
    moments.values += bins[bin];
    moments.sum += bins[bin] * middle;
    moments.squares += bins[bin] * middle * middle;
  }
  return moments;
}

}  // namespace

Summands ranges_of(const Summands& moments, int columns) {
  Summands ranges;
  for (int column = 0; column < columns; ++column) {
    const ColumnMoments own = ColumnMoments::in(moments, column);
    const double reach = 3 * (own.deviation() > 0 ? own.deviation() : std::max(std::abs(own.mean()), 1.0));
    for (const double end : {own.mean() - reach, own.mean() + reach})
      ranges.reals[kRanges].push_back(static_cast<float>(end));
  }
  return ranges;
}

StatisticsJson describe_columns(const ColumnNames& names, const Summands& moments, const Summands& ranges,
                                const Summands& histograms) {
  const size_t count = names.columns.size();
  const std::vector<double> ends = list_in(ranges, kRanges, 2 * count);
  const std::vector<double> all_bins = list_in(histograms, kHistograms, (kHistogramBins + 1) * count);
  StatisticsJson result{
      {"examples", shown_count(moments.real(kExampleCount) + histograms.real(kExampleCount))},
      {"columns", StatisticsJson::array()}};
  for (size_t column = 0; column < count; ++column) {
    const auto bins = std::span(all_bins).subspan((kHistogramBins + 1) * column, kHistogramBins + 1);
    const double width = (ends[2 * column + 1] - ends[2 * column]) / kHistogramBins;
    const ColumnMoments own = moments.reals.contains(kMoments)
                                  ? ColumnMoments::in(moments, static_cast<int>(column))
                                  : estimated_moments(bins, ends[2 * column], width);
    StatisticsJson histogram{{"edges", StatisticsJson::array()}, {"counts", StatisticsJson::array()}};
    for (int bin = 0; bin <= kHistogramBins; ++bin)
      histogram["edges"].push_back(ends[2 * column] + bin * width);
    for (const double bin : bins.first(kHistogramBins)) histogram["counts"].push_back(shown_count(bin));
    result["columns"].push_back({{"name", names.columns[column]},
                                 {"count", shown_count(own.values)},
                                 {"missing", shown_count(own.gaps)},
                                 {"mean", own.values > 0 ? StatisticsJson(own.mean()) : StatisticsJson()},
                                 {"std", own.values > 0 ? StatisticsJson(own.deviation()) : StatisticsJson()},
                                 {"histogram", histogram}});
  }
  if (!moments.reals.contains(kClassCounts)) return result;
  for (size_t label = 0; const double examples : moments.reals.at(kClassCounts)) {
    result["classes"].push_back(
        {{"name", label < names.classes.size() ? names.classes[label] : std::to_string(label)},
         {"count", shown_count(examples)}});
    ++label;
  }
  return result;
}

StatisticsJson whole_statistics(StatisticsJson overall, StatisticsJson clients,
                                const NamedFindings& findings) {
  StatisticsJson whole{{"format", 1},
                       {"overall", std::move(overall)},
                       {"clients", std::move(clients)},
                       {"findings", StatisticsJson::array()}};
  for (const auto& [client, finding] : findings)
    whole["findings"].push_back({{"client", client}, {"text", finding.text}, {"grave", finding.is_grave}});
  return whole;
}

StatisticsJson statistics_of(const LoadedData& loaded) {
  const Dataset& dataset = loaded.dataset;
  if (dataset.train.count() == 0)
    throw bad_input("there is no training data to describe", "name it under data.train");
  // Each is read twice, rather than held: there may be a hundred thousand.
  const auto columns_of = [&](int client) { return ClientColumns(dataset, loaded.train, client, 1); };
  Summands pooled;
  for (int client = 0; client < dataset.clients.count(); ++client) pooled += columns_of(client).moments();
  ColumnNames names{{}, dataset.class_names};
  const ClientColumns first = columns_of(0);
  for (int column = 0; column < first.count(); ++column) names.columns.push_back(first.name(column));
  const Summands ranges = ranges_of(pooled, first.count());
  Summands histograms;
  StatisticsJson clients = StatisticsJson::array();
  NamedFindings findings;
  for (int client = 0; client < dataset.clients.count(); ++client) {
    const ClientColumns own = columns_of(client);
    const Summands bins = own.histograms(ranges);
    histograms += bins;
    clients.push_back({{"name", dataset.clients.name(client)}});
    clients.back().update(describe_columns(names, own.moments(), ranges, bins));
    for (const net::Finding& finding : find_oddities(own, pooled))
      findings.emplace_back(dataset.clients.name(client), finding);
  }
  return whole_statistics(describe_columns(names, pooled, ranges, histograms), std::move(clients), findings);
}

}  // namespace covey
