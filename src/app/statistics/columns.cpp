#include "app/statistics/columns.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace covey {
namespace {

// Every client's magnitudes add up to this, so that a large one does not set the scale for all.
constexpr double kMagnitudeUnits = 1 << 16;

bool is_usual_code(float value) {
  constexpr std::array kCodes{99.0F,      999.0F, 9999.0F, 99999.0F, 999999.0F,
                              9999999.0F, 999.9F, 9999.9F, 8888.0F,  7777.0F};
  return value == -9 || (std::abs(value) >= 99 && std::ranges::count(kCodes, std::abs(value)) > 0);
}

std::vector<std::string> feature_names(const std::optional<Reading>& reading) {
  std::vector<std::string> names;
  for (const Field& field : reading ? reading->fields.features : std::vector<Field>())
    names.push_back(field.name);
  return names;
}

}  // namespace

// Four to a factor of two, from 2^-24.
int magnitude_bin(float value) {
  return std::clamp(static_cast<int>(std::bit_cast<uint32_t>(std::abs(value)) >> 21) - 4 * (127 - 24), 0,
                    kMagnitudeBins - 1);
}

ColumnMoments ColumnMoments::in(const Summands& summands, int column) {
  const auto list = summands.reals.find(kMoments);
  const size_t first = size_t{kMomentsInColumn} * column;
  if (list == summands.reals.end() || list->second.size() < first + kMomentsInColumn) return {};
  return {list->second[first], list->second[first + 1], list->second[first + 2], list->second[first + 3]};
}

double ColumnMoments::deviation() const {
  // What is left of equal values is only rounding.
  const double scatter = squares - sum * mean();
  return values > 0 && scatter > 1e-14 * squares ? std::sqrt(scatter / values) : 0;
}

std::vector<std::string> input_names(const std::vector<std::string>& features, const Categories& categories,
                                     const Shape& shape) {
  std::vector<std::string> names;
  for (const std::string& feature : features) {
    const auto spread = std::ranges::find(categories, lower_case(feature),
                                          [](const auto& entry) { return lower_case(entry.first); });
    if (spread == categories.end()) names.push_back(feature);
    for (const std::string& value : spread != categories.end() ? spread->second : std::vector<std::string>())
      names.push_back(fmt::format("{}={}", feature, value));
  }
  if (shape.size() == 1 && std::ssize(names) == shape[0]) return names;
  names.clear();
  for (int64_t column = 1; column <= shape[0]; ++column)
    names.push_back(fmt::format("{} {}", shape.size() == 1 ? "input" : "channel", column));
  return names;
}

template <class Take>
void ClientColumns::for_each_value(Take take) const {
  const Examples& all = dataset_.train;
  const int64_t values = element_count(dataset_.shape);
  const int64_t features = feature_of_.empty() ? 0 : feature_of_.back() + 1;
  for (const int32_t example : count() > 0 ? examples_ : std::span<const int32_t>()) {
    const std::byte* stored = all.values.data() + example * all.example_bytes;
    for (int64_t at = 0, column = 0; at < values; ++at, column = column + 1 == count() ? 0 : column + 1) {
      const float value =
          all.is_uint8 ? static_cast<float>(stored[at]) / 255 : reinterpret_cast<const float*>(stored)[at];
      take(column,
           features > 0 && reading_.value().gaps[example * features + feature_of_[column]] ? NAN : value);
    }
  }
}

ClientColumns::ClientColumns(const Dataset& dataset, const std::optional<Reading>& reading, int client,
                             int min_examples)
    : dataset_(dataset),
      reading_(reading),
      examples_(dataset.clients.examples(client)),
      min_examples_(min_examples) {
  // Tokens are only numbered.
  if (dataset.tokens > 0 || dataset.shape[0] > kMostDescribedColumns) return;
  names_ = input_names(feature_names(reading), reading ? reading->categories : Categories(), dataset.shape);
  columns_.resize(names_.size());
  if (reading && !reading->gaps.empty() && dataset.shape.size() == 1) {
    for (int feature = 0; const Field& field : reading->fields.features) {
      const auto spread = reading->categories.find(field.name);
      feature_of_.insert(feature_of_.end(), spread != reading->categories.end() ? spread->second.size() : 1,
                         feature++);
    }
  }
  for (Column& column : columns_)
    column.magnitudes.resize(count() <= kMostComparedColumns ? kMagnitudeBins : 0);
  for_each_value([&](int64_t index, float value) {
    Column& column = columns_[index];
    if (std::isnan(value)) return static_cast<void>(++column.gaps);
    if (column.values++ == 0) column.origin = value;
    column.sum += value - column.origin;
    column.squares += (value - column.origin) * (value - column.origin);
    if (value != 0 && !column.magnitudes.empty()) ++column.magnitudes[magnitude_bin(value)];
    if (is_usual_code(value) && std::abs(value) >= std::abs(column.code.value_or(0))) {
      // A smaller one was a true value after all.
      value = std::exchange(column.code, value).value_or(value);
      if (value == column.code) return;
    }
    column.low = std::min(column.low, value);
    if (value > -1) column.low_above_minus_one = std::min(column.low_above_minus_one, value);
    column.high = std::max(column.high, value);
  });
}

std::optional<float> ClientColumns::missing_code(int column) const {
  const Column& own = columns_[column];
  if (!own.code || !is_told(own) || own.low >= own.high || dataset_.shape.size() != 1) return std::nullopt;
  const float reach = std::max(std::abs(own.low), std::abs(own.high));
  // In a column of 0 and 1, or of a few grades, that is easily so.
  return std::abs(*own.code) > 3 * reach || (*own.code < 0 && own.low >= 0) ? own.code : std::nullopt;
}

std::string ClientColumns::doubt(int column) const {
  const Column& own = columns_[column];
  if (own.values == 0 && own.gaps >= min_examples_) return "is empty in every row";
  const bool is_otherwise_positive = own.low_above_minus_one > 0 && own.low_above_minus_one < own.high;
  if (own.low == -1 && is_otherwise_positive && is_told(own) && dataset_.shape.size() == 1)
    return "has -1 among positive values, which may be a code for a missing value";
  return "";
}

std::vector<uint32_t> ClientColumns::magnitudes(int column) const {
  const std::vector<uint32_t>& counts = columns_[column].magnitudes;
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  if (total < std::max(min_examples_, 10)) return {};
  // The outer tenths are left out, so that no one example shows.
  const auto units_below = [&](double count) {
    return std::lround(std::clamp((count / total - 0.1) / 0.8, 0.0, 1.0) * kMagnitudeUnits);
  };
  std::vector<uint32_t> shares;
  shares.reserve(counts.size());
  for (double below = 0; const uint32_t count : counts) {
    shares.push_back(units_below(below + count) - units_below(below));
    below += count;
  }
  return shares;
}

Summands ClientColumns::moments() const {
  Summands summands;
  summands.reals[kExampleCount] = {static_cast<double>(examples_.size())};
  if (dataset_.has_class_labels() && dataset_.classes <= kMostDescribedColumns) {
    std::vector<double>& classes = summands.reals[kClassCounts] = std::vector<double>(dataset_.classes);
    for (const int32_t example : examples_) {
      if (const int label = dataset_.train.labels[example]; label >= 0 && label < dataset_.classes)
        ++classes[label];
    }
  }
  for (int index = 0; index < count(); ++index) {
    const Column& own = is_told(columns_[index]) ? columns_[index] : Column{.gaps = columns_[index].gaps};
    const auto values = static_cast<double>(own.values);
    for (const double number : {values, static_cast<double>(own.gaps), own.sum + values * own.origin,
                                own.squares + own.origin * (2 * own.sum + values * own.origin)})
      summands.reals[kMoments].push_back(number);
    if (count() > kMostComparedColumns) continue;
    std::vector<uint32_t> shares = magnitudes(index);
    shares.resize(kMagnitudeBins);
    std::ranges::copy(shares, std::back_inserter(summands.counts[kMagnitudes]));
  }
  return summands;
}

Summands ClientColumns::histograms(const Summands& asked) const {
  const auto ranges = asked.reals.find(kRanges);
  if (count() == 0 || ranges == asked.reals.end() || std::ssize(ranges->second) != 2 * int64_t{count()})
    return {};
  std::vector<double> bins(size_t{kHistogramBins + 1} * count());
  for_each_value([&](int64_t column, float value) {
    const double low = ranges->second[2 * column];
    const double place = (value - low) / (ranges->second[2 * column + 1] - low) * kHistogramBins;
    const int bin = place >= kHistogramBins ? kHistogramBins - 1 : place >= 0 ? static_cast<int>(place) : 0;
    if (std::isnan(value) || is_told(columns_[column]))
      ++bins[column * (kHistogramBins + 1) + (std::isnan(value) ? kHistogramBins : bin)];
  });
  return {{{kHistograms, bins}}};
}

}  // namespace covey
