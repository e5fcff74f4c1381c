#include "data/table/rows.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/utf8.h"
#include "data/folders.h"
#include "tensor/byte_source.h"

namespace covey {
namespace {

constexpr size_t kMostColumns = 1'000'000;
constexpr const char* kEncodingHint =
    "save it as CSV in UTF-8; docs/data.md lists the formats that Covey reads";

std::string from_utf16(std::string_view bytes, const std::string& name) {
  std::string text;
  text.reserve(bytes.size() / 2 * 3);
  if (const size_t end = append_utf16(text, bytes); end < bytes.size()) {
    throw bad_input(fmt::format("{} is not valid UTF-16 at byte {}", name, end), kEncodingHint);
  }
  return text;
}

void refuse_binary(std::string_view text, const std::string& name) {
  const size_t zero = text.find('\0');
  if (zero == std::string_view::npos) return;
  throw bad_input(
      fmt::format(
          "{} is not in a format that Covey reads: it is not a table, as it has a zero byte in line {}", name,
          std::ranges::count(text.substr(0, zero), '\n') + 1),
      kEncodingHint);
}

// Its numbers read the same in any encoding, so the table is still used.
void warn_unless_utf8(std::string_view text, const std::string& name) {
  const auto is_plain = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  for (const char* end = text.begin(); end != text.end();) {
    const char* start = std::find_if_not(end, text.end(), is_plain);
    end = std::find_if(start, text.end(), is_plain);
    if (printable({start, end}) == std::string_view(start, end)) continue;
    return log::warning(fmt::format(
        "{}:{}: the file is not in UTF-8, so its accented names will match no others; save it as CSV UTF-8",
        name, std::count(text.begin(), start, '\n') + 1));
  }
}

}  // namespace

TableText read_table_text(const Path& path) {
  const std::string name = printable(path.string());
  // Checked first, so that a large file of another kind is not read whole.
  if (const std::string start = open_file(path)->read_start(4096); !has_utf16_mark(start))
    refuse_binary(start, name);
  require_memory(3.0 * static_cast<double>(require_readable(path)), name,
                 "use fewer rows, or save the data as an .npz");
  std::string text = open_file(path)->read_rest();
  if (has_utf16_mark(text)) text = from_utf16(text, name);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  refuse_binary(text, name);
  warn_unless_utf8(text, name);
  return {name, std::move(text)};
}

TableText read_table_text(const Path& path, const Path& content) {
  if (content == path) return read_table_text(path);
  require_memory(3.0 * static_cast<double>(require_readable(content)), printable(path.string()),
                 "use fewer rows, or give the data as arrays");
  return {printable(path.string()), read_file(content),
          is_workbook(path) ? TableText::Kind::Sheet : TableText::Kind::NamedColumns};
}

bool TableRows::next(TableRow& row) {
  while (!rest_.empty()) {
    row.line = line_;
    row.cells.clear();
    row.starts_quoted = rest_.starts_with('"');
    do {
      if (row.cells.size() == kMostColumns) {
        throw bad_input(
            fmt::format("{}:{}: the row has more than {} cells", table_->name, row.line, kMostColumns),
            "put each example on a line of its own");
      }
      read_cell(row.cells.emplace_back());
    } while (pass_delimiter());
    // The fence of a code block comes with a table that is copied from a page.
    if (row.cells.size() == 1 && row.cells[0].starts_with("```")) continue;
    if (std::ranges::any_of(row.cells, [](const std::string& cell) { return !cell.empty(); })) return true;
  }
  return false;
}

void TableRows::skip_blanks() {
  while (!rest_.empty() && is_blank(rest_[0])) rest_.remove_prefix(1);
}

void TableRows::read_quoted(std::string& cell) {
  // A doubled quote ends one piece and starts the next.
  for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
    const size_t end = rest_.find('"', 1);
    if (end == std::string_view::npos) {
      throw bad_input(fmt::format("{}:{}: a quote opens here and is never closed", table_->name, line_),
                      "close or remove the quote, and check that the file is whole");
    }
    if (!is_first) cell += '"';
    cell += rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
  }
  if (table_->kind == TableText::Kind::Text) line_ += std::ranges::count(cell, '\n');
  cell.erase(0, cell.find_first_not_of(' '));
}

void TableRows::read_cell(std::string& cell) {
  skip_blanks();
  if (rest_.starts_with('"')) read_quoted(cell);
  size_t end = 0;
  while (end < rest_.size() && rest_[end] != delimiter_ && rest_[end] != '\n' && rest_[end] != '\r') ++end;
  cell += rest_.substr(0, end);
  rest_.remove_prefix(end);
  if (!is_ascii(cell)) cell = trimmed(normalised(cell));
  while (!cell.empty() && is_blank(cell.back())) cell.pop_back();
}

// False if the row ends here.
bool TableRows::pass_delimiter() {
  if (rest_.empty()) return false;
  const bool goes_on = rest_[0] == delimiter_;
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  if (!goes_on) ++line_;
  return goes_on;
}

std::string delimiter_name(char delimiter) {
  const std::map<char, std::string> names{
      {',', "comma"}, {';', "semicolon"}, {'\t', "tab"}, {' ', "space"}, {'|', "bar"}};
  return names.at(delimiter);
}

}  // namespace covey
