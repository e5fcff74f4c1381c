#include "data/table/header.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "data/table/cells.h"
#include "data/table/form.h"

namespace covey {
namespace {

struct RowFacts {
  int filled = 0;
  int values = 0;            // in columns that hold numbers further down
  int texts = 0;             // in those columns
  bool reaches_end = false;  // whether its last cell is filled, and no earlier than the table's last
  bool is_full = false;      // but perhaps for the first cell, where pandas leaves its index unnamed

  bool is_data() const { return values > 0 && texts == 0; }
};

bool has_digit(std::string_view cell) {
  return cell.find_first_of("0123456789") != std::string_view::npos;
}

std::vector<RowFacts> facts_of(const std::vector<TableRow>& sample) {
  // The last rows show what data looks like.
  const std::span tail = std::span(sample).last((sample.size() + 2) / 3);
  std::vector<int> value_lead;
  std::set<size_t> with_digits;
  std::vector<int> widths;
  for (const TableRow& row : tail) {
    value_lead.resize(std::max(value_lead.size(), row.cells.size()));
    widths.push_back(0);
    for (size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      if (!cell.empty()) ++widths.back();
      if (has_digit(cell)) with_digits.insert(column);
      if (!is_missing_number(cell)) value_lead[column] += looks_like_value(cell) ? 2 : -1;
    }
  }
  std::ranges::sort(widths);
  const int usual_width = widths[widths.size() / 2];

  std::vector<RowFacts> all;
  for (const TableRow& row : sample) {
    RowFacts& facts = all.emplace_back();
    for (size_t column = 0; column < row.cells.size(); ++column) {
      const std::string& cell = row.cells[column];
      if (!cell.empty()) ++facts.filled;
      if (column < value_lead.size() && value_lead[column] > 0 && !is_missing_number(cell)) {
        // Above numbers, "No" is a name.
        ++(looks_like_value(cell) && !(lower_case(cell) == "no" && with_digits.contains(column))
               ? facts.values
               : facts.texts);
      }
    }
    facts.reaches_end = !row.cells.back().empty() && std::ssize(row.cells) >= usual_width;
    facts.is_full = facts.filled > 1 && facts.filled + (row.cells[0].empty() ? 1 : 0) >= usual_width;
  }
  return all;
}

// Whether the row has the label's name in a column where the next rows do not, as a label such as 'y' would.
bool names_the_label(const std::vector<TableRow>& sample, size_t row, const SplitSource& source) {
  const std::vector<std::string>& cells = sample[row].cells;
  const std::string stated = source.labels.empty() ? "" : lower_case(source.labels[0]);
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::string name = lower_case(cells[column]);
    if (!stated.empty() && !parse_integer(stated)) {
      if (name == stated) return true;
    } else if (is_usual_label_name(name) && name != "y") {
      const auto repeats = [&](const TableRow& later) {
        return column < later.cells.size() && later.cells[column] == cells[column];
      };
      return std::ranges::none_of(std::span(sample).subspan(row + 1), repeats);
    }
  }
  return false;
}

// pandas names the columns of a plain array 0, 1, 2 and so on.
bool counts_from_zero(const TableRow& row) {
  const size_t first = row.cells[0].empty() ? 1 : 0;
  size_t count = 0;
  while (first + count < row.cells.size() && row.cells[first + count] == std::to_string(count)) ++count;
  return count >= 3 && first + count + 1 >= row.cells.size();
}

// With no numbers to go by, a row is data if its words come again below it.
bool recurs(const std::vector<TableRow>& sample, size_t row) {
  const std::vector<std::string>& cells = sample[row].cells;
  size_t recurring = 0;
  for (size_t column = 0; column < cells.size(); ++column) {
    const auto repeats = [&](const TableRow& later) {
      return column < later.cells.size() && !cells[column].empty() && later.cells[column] == cells[column];
    };
    recurring += std::ranges::any_of(std::span(sample).subspan(row + 1), repeats) ? 1 : 0;
  }
  return 2 * recurring > cells.size();
}

}  // namespace

TableStart find_start(const std::vector<TableRow>& sample, const SplitSource& source,
                      const std::string& file) {
  const std::vector<RowFacts> facts = facts_of(sample);
  const int count = static_cast<int>(sample.size());
  // As in <5, for what is too small to measure.
  const auto is_bound = [](const std::string& cell) {
    return cell.starts_with('<') || cell.starts_with('>');
  };
  const auto header_at = [&](int row) {
    return TableStart{row, true,
                      row + 2 < count && facts[row + 1].values == 0 && facts[row + 1].texts > 1 &&
                          facts[row + 2].is_data() && std::ranges::none_of(sample[row + 1].cells, is_bound)};
  };
  for (int row = 0; row < count && source.header != false; ++row) {
    // Rows with an unquoted delimiter can make a stated header look short.
    const bool may_be_header = facts[row].is_full || (source.header == true && facts[row].filled > 1);
    if (may_be_header && names_the_label(sample, row, source)) return header_at(row);
    if (facts[row].is_full && facts[row].is_data()) break;
  }
  // A title has fewer cells than the table, and at most one number, such as a year.
  const auto is_title = [](const RowFacts& row) {
    return !row.is_full && row.values < 2 && !(row.is_data() && (row.filled == 1 || row.reaches_end));
  };
  const int row = static_cast<int>(std::ranges::find_if_not(facts, is_title) - facts.begin()) % count;
  if (source.header) return *source.header ? header_at(row) : TableStart{row, false};
  if (facts[row].values == 0 && (facts[row].texts > 0 || (facts[row].is_full && !recurs(sample, row)))) {
    return header_at(row);
  }

  const auto unclear = [&](int place, const char* problem, const char* hint) {
    return bad_input(
        fmt::format("{}:{}: {}: {}", file, sample[place].line, problem, first_few(sample[place].cells)),
        hint);
  };
  if (facts[row].texts > 0 || counts_from_zero(sample[row])) {
    throw unclear(row, "this row could be a header or data",
                  "beside `path`, set header: true or header: false");
  }
  if (row > 0 && facts[row - 1].filled > std::max(1, facts[row].filled / 2)) {
    throw unclear(row - 1, "this row looks like a header, but has fewer names than the next has cells",
                  "name every column, and quote cells that hold the delimiter; if it is a title, set header: "
                  "false beside `path`");
  }
  return {row, false};
}

}  // namespace covey
