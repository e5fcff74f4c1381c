#include "data/table/inputs_of_columns.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "data/gather.h"
#include "data/table/missing.h"
#include "data/table/row_numbers.h"

namespace covey {
namespace {

// Fewer could count up by chance.
constexpr int kFewestNumberedRows = 10;

float& value_at(Array& x, int64_t row, size_t column) {
  return reinterpret_cast<float*>(x.bytes.data())[row * x.shape[1] + column];
}

bool identifies_rows(Array& x, size_t index, const FeatureColumn& column, const std::string& name,
                     std::span<const int64_t> file_rows, int64_t dropped) {
  if (column.holds_dates() || !column.categories().empty() ||
      value_at(x, 0, index) != std::floor(value_at(x, 0, index)))
    return false;
  std::vector<float> values(x.shape[0]);
  for (int64_t row = 0; row < x.shape[0]; ++row) values[row] = value_at(x, row, index);
  if (is_identifier_name(name) && are_identifiers(values)) return true;
  if (column.holds_text()) return false;
  if (is_counter_name(name) && std::ranges::is_sorted(values) && are_identifiers(values)) return true;
  // Years run as evenly, but not from 0 or 1.
  if (std::ranges::max(file_rows) < kFewestNumberedRows || std::ranges::min(values) < 0 ||
      std::ranges::min(values) > (dropped > 0 ? 3.0F : 1.0F))
    return false;
  std::span<const float> rest = values;
  for (const int64_t rows : file_rows) {
    if (!are_row_numbers(rest.first(rows), dropped)) return false;
    rest = rest.subspan(rows);
  }
  return true;
}

void leave_out_row_numbers(Array& x, std::vector<FeatureColumn>& columns, std::span<const int64_t> file_rows,
                           Reading& reading) {
  std::vector<Field>& features = reading.fields.features;
  std::vector<size_t> kept;
  std::vector<std::string> names;
  for (size_t index = 0; index < columns.size(); ++index) {
    identifies_rows(x, index, columns[index], features[index].name, file_rows, reading.dropped)
        ? names.push_back(features[index].name)
        : kept.push_back(index);
  }
  if (names.empty() || kept.empty()) return;
  log::warning(
      fmt::format("{}: leaving out {}, which seems only to number the rows; to keep it, list the inputs "
                  "under data.features",
                  x.origin, first_few(names)));
  auto* next = reinterpret_cast<float*>(x.bytes.data());
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    for (const size_t index : kept) *next++ = value_at(x, row, index);
  }
  x.shape[1] = std::ssize(kept);
  x.bytes.resize(element_count(x.shape, sizeof(float)));
  const auto keep = [&]<class T>(std::vector<T>& all) {
    std::vector<T> chosen;
    chosen.reserve(kept.size());
    for (const size_t index : kept) chosen.push_back(std::move(all[index]));
    all = std::move(chosen);
  };
  keep(columns);
  keep(features);
  std::ranges::copy(names, std::back_inserter(reading.fields.unused));
  reading.row_numbers = std::move(names);
}

void decode_text(Array& x, size_t index, FeatureColumn& column, bool is_training) {
  const std::vector<float> values = column.decode(is_training);
  // A missing category is none of them.
  const float missing = column.categories().empty() ? NAN : -1;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    float& value = value_at(x, row, index);
    value = std::isnan(value) ? missing : values[static_cast<size_t>(value)];
  }
}

void spread_categories(Array& x, const std::vector<FeatureColumn>& columns) {
  int64_t width = 0;
  for (const FeatureColumn& column : columns) width += std::max<int64_t>(std::ssize(column.categories()), 1);
  Array spread{x.origin, x.type, {x.shape[0], width}, {}};
  auto* next = reinterpret_cast<float*>(extend(spread, element_count(spread.shape, sizeof(float))));
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    for (size_t index = 0; index < columns.size(); ++index) {
      const float value = value_at(x, row, index);
      const size_t count = columns[index].categories().size();
      if (count == 0) *next++ = value;
      if (count > 0 && value >= 0) next[static_cast<size_t>(value)] = 1;
      next += count;
    }
  }
  x = std::move(spread);
}

}  // namespace

void make_inputs(Array& x, std::vector<FeatureColumn> columns, std::span<const int64_t> file_rows,
                 const SplitSource& source, Reading& reading) {
  if (source.features.empty() && source.training == nullptr && !source.is_settled) {
    leave_out_row_numbers(x, columns, file_rows, reading);
  }
  for (size_t index = 0; index < columns.size(); ++index) {
    FeatureColumn& column = columns[index];
    if (column.holds_text()) decode_text(x, index, column, source.role == "train");
    if (!column.categories().empty())
      reading.categories[reading.fields.features[index].name] = column.categories();
  }
  fill_missing(x, source, reading);
  if (!reading.categories.empty()) spread_categories(x, columns);
}

}  // namespace covey
