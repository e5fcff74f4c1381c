#include "data/table/form.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "data/table/cells.h"
#include "data/table/header.h"
#include "data/table/row_numbers.h"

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

// R's write.table starts each row with a name, for which its header has no cell.
bool has_row_names(const std::vector<TableRow>& sample) {
  std::set<std::string> names;
  bool are_quoted = sample[0].starts_quoted;
  // Under a header that starts with an id, it is the last name that is missing.
  bool count_up = !is_identifier_name(sample[0].cells[0]) && !is_counter_name(sample[0].cells[0]);
  for (const TableRow& row : std::span(sample).subspan(1)) {
    if (row.cells.size() != sample[0].cells.size() + 1 || !names.insert(row.cells[0]).second) return false;
    are_quoted = are_quoted && row.starts_quoted;
    count_up = count_up && row.cells[0] == std::to_string(names.size());
  }
  return names.size() > 1 && (are_quoted || count_up) && !sample[1].cells.back().empty() &&
         std::ranges::none_of(sample[0].cells, looks_like_value);
}

}  // namespace

int width_as_table(const Path& path) {
  try {
    const TableText table = read_table_text(path);
    const std::vector<TableRow> sample = sample_of(table, find_delimiter(table));
    const auto has_value = [](const TableRow& row) {
      return std::ranges::any_of(row.cells, looks_like_value);
    };
    const bool is_table = sample.size() > 1 && 2 * std::min(rows_that_agree(sample) - 1,
                                                            std::ranges::count_if(sample, has_value)) >=
                                                   std::ssize(sample);
    return is_table ? static_cast<int>(sample.back().cells.size()) : 0;
  } catch (const Error&) {
    return 0;
  }
}

bool is_usual_label_name(const std::string& name) {
  return name == "label" || name == "y" || name == "target" || name == "class";
}

OpenTable open_table(const TableText& table, const SplitSource& source) {
  const char delimiter = table.kind != TableText::Kind::Text ? ','
                         : source.delimiter != 0             ? source.delimiter
                                                             : find_delimiter(table);
  std::vector<TableRow> sample = sample_of(table, delimiter);
  if (sample.empty()) throw bad_input(fmt::format("{} is empty", table.name), "remove the file, or fill it");
  if (source.header != false && has_row_names(sample)) sample[0].cells.emplace(sample[0].cells.begin());
  const TableStart start = table.kind == TableText::Kind::NamedColumns
                               ? TableStart{0, true}
                               : find_start(sample, source, table.name);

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
  open.form.is_converted = table.kind != TableText::Kind::Text;
  if (start.has_units) {
    log::warning(
        fmt::format("{}:{}: taking this row as units, not data", table.name, sample[start.row + 1].line));
  }
  TableRow passed;
  for (int row = 0; row < start.row + (start.is_header ? 1 : 0) + (start.has_units ? 1 : 0); ++row)
    open.rows.next(passed);
  return open;
}

NumberStyle find_number_style(const TableText& table, const OpenTable& open, const Fields& fields) {
  const char delimiter = open.form.delimiter;
  const auto has = [&](char letter) { return table.text.find(letter) != std::string::npos; };
  if (delimiter == ',' && !has('"')) return {};
  std::vector<Field> chosen = fields.features;
  chosen.insert(chosen.end(), fields.labels.begin(), fields.labels.end());
  const bool may_be_grouped = has('.') && has(',');
  std::optional<NumberStyle> found;
  std::string doubt;
  TableRows rows = open.rows;
  for (TableRow row; (!found || may_be_grouped) && rows.next(row);) {
    for (const Field& field : chosen) {
      if (field.index >= std::ssize(row.cells)) continue;
      const std::string& cell = row.cells[field.index];
      if (cell.find_first_of(".,") == std::string::npos || (found && number_in(cell, *found))) continue;
      const bool as_point = number_in(cell, {'.', true}).has_value();
      const bool as_comma = number_in(cell, {',', true}).has_value();
      if (as_point != as_comma && !found) found = NumberStyle{as_point ? '.' : ','};
      // Only a number such as 1,234.5 shows that the other mark separates thousands.
      if (as_point != as_comma && as_point == (found->decimal == '.') && !number_in(cell, *found))
        return {found->decimal, true};
      // Where points separate thousands, spreadsheets separate cells with semicolons.
      if (as_point && doubt.empty() && (delimiter == ';' || cell.find(',') != std::string::npos)) {
        doubt = fmt::format("{}:{}: {} in column {} could be a fraction, or a number in the thousands",
                            table.name, row.line, in_quotes(cell), in_quotes(field.name));
      }
    }
  }
  if (found || doubt.empty()) return found.value_or(NumberStyle());
  throw bad_input(doubt, "beside `path`, set decimal: comma or decimal: point");
}

}  // namespace covey
