#include "data/table/form.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "data/table/cells.h"
#include "data/table/header.h"

namespace covey {
namespace {

constexpr size_t kSampleRows = 100;
constexpr size_t kFewestSampleRows = 8;

std::vector<TableRow> sample_of(const TableText& table, char delimiter) {
  std::vector<TableRow> sample;
  TableRows rows(table, delimiter);
  for (TableRow row;
       sample.size() < (rows.bytes_read() < kMiB ? kSampleRows : kFewestSampleRows) && rows.next(row);) {
    sample.push_back(row);
  }
  return sample;
}

// The most rows that have the same number of cells, of at least two.
int64_t rows_that_agree(const std::vector<TableRow>& sample) {
  std::map<size_t, int64_t> counts;
  int64_t most = 0;
  for (const TableRow& row : sample) {
    if (row.cells.size() > 1) most = std::max(most, ++counts[row.cells.size()]);
  }
  return most;
}

char find_delimiter(const TableText& table) {
  char best = 0;
  int64_t most = 0;
  std::optional<Error> problem;
  // The earlier wins a tie: in "1,5;2,5" the commas are decimal.
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    // Titles and text have spaces too, and "1, 2, 3" has one for each comma.
    if (delimiter == ' ' && (most > 1 || problem)) break;
    try {
      const int64_t agreeing = rows_that_agree(sample_of(table, delimiter));
      if (agreeing > most) std::tie(best, most) = std::pair(delimiter, agreeing);
    } catch (const Error& error) {
      problem = error;
    }
  }
  if (problem && most < 2) throw Error(*problem);
  if (best != 0) return best;
  throw bad_input(fmt::format("{} is {}, expected a table with features and a label", table.name,
                              sample_of(table, ',').empty() ? "empty" : "one column of text"),
                  "separate the cells with commas, semicolons or tabs");
}

size_t filled_width(const TableRow& row) {
  size_t width = row.cells.size();
  while (row.cells[width - 1].empty()) --width;
  return width;
}

// Without the empty cells that a spreadsheet may add at the end of every row.
size_t width_without_header(std::span<const TableRow> rows) {
  size_t width = 0;
  for (const TableRow& row : rows) width = std::max(width, filled_width(row));
  return std::min(width, rows[0].cells.size());
}

}  // namespace

bool is_usual_label_name(const std::string& name) {
  return name == "label" || name == "y" || name == "target" || name == "class";
}

OpenTable open_table(const TableText& table, const SplitSource& source) {
  const char delimiter = source.delimiter != 0 ? source.delimiter : find_delimiter(table);
  const std::vector<TableRow> sample = sample_of(table, delimiter);
  if (sample.empty()) throw bad_input(fmt::format("{} is empty", table.name), "remove the file, or fill it");
  const TableStart start = find_start(sample, source, table.name);

  OpenTable open{{.delimiter = delimiter, .has_header = start.is_header, .title_rows = start.row},
                 {},
                 TableRows(table, delimiter)};
  if (start.is_header) {
    open.names = sample[start.row].cells;
    open.names.resize(filled_width(sample[start.row]));
    if (open.names[0].starts_with("# ")) open.names[0].erase(0, 2);  // as numpy.savetxt writes it
  } else {
    open.names.resize(width_without_header(std::span(sample).subspan(start.row)));
    for (size_t column = 0; column < open.names.size(); ++column) {
      open.names[column] = std::to_string(column + 1);
    }
  }
  open.form.width = static_cast<int>(open.names.size());
  TableRow passed;
  for (int row = 0; row < start.row + (start.is_header ? 1 : 0); ++row) open.rows.next(passed);
  return open;
}

char find_decimal(const TableText& table, const OpenTable& open, const Fields& fields) {
  const char delimiter = open.form.delimiter;
  if (delimiter == ',' && table.text.find('"') == std::string::npos) return '.';
  std::vector<Field> chosen = fields.features;
  chosen.insert(chosen.end(), fields.labels.begin(), fields.labels.end());
  std::string doubt;
  TableRows rows = open.rows;
  for (TableRow row; rows.next(row);) {
    for (const Field& field : chosen) {
      if (field.index >= std::ssize(row.cells)) continue;
      const std::string& cell = row.cells[field.index];
      if (cell.find_first_of(".,") == std::string::npos) continue;
      const bool as_point = number_in(cell, {'.', true}).has_value();
      const bool as_comma = number_in(cell, {',', true}).has_value();
      if (as_point != as_comma) return as_point ? '.' : ',';
      // Where points separate thousands, spreadsheets separate cells with semicolons.
      if (as_point && doubt.empty() && (delimiter == ';' || cell.find(',') != std::string::npos)) {
        doubt = fmt::format("{}:{}: {} in column {} could be a fraction, or a number in the thousands",
                            table.name, row.line, in_quotes(cell), in_quotes(field.name));
      }
    }
  }
  if (doubt.empty()) return '.';
  throw bad_input(doubt, "beside `path`, set decimal: comma or decimal: point");
}

}  // namespace covey
