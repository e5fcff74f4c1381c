// Splits the text of a table into rows and cells, with the quoting of RFC 4180.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace covey {

struct TableText {
  std::string name;
  std::string text;  // without a byte-order mark; converted to UTF-8 if that said UTF-16

  // Python writes the other two as CSV. Their rows are counted, and not their lines.
  enum class Kind { Text, Sheet, NamedColumns };
  Kind kind = Kind::Text;
};

// Plain or gzipped.
TableText read_table_text(const Path& path);

// `content` is the file itself, or what Python made of it.
TableText read_table_text(const Path& path, const Path& content);

struct TableRow {
  std::vector<std::string> cells;  // normalised, without quotes or the spaces around them
  bool starts_quoted = false;
  int64_t line = 0;  // from 1
};

// A place in the text. Copies go on independently.
class TableRows {
 public:
  // A space as the delimiter stands for any run of spaces.
  TableRows(const TableText& table, char delimiter)
      : table_(&table),
        rest_(table.text),
        delimiter_(delimiter),
        line_(table.kind == TableText::Kind::NamedColumns ? 0 : 1) {}

  // Reads the next row that is not empty. False at the end.
  bool next(TableRow& row);

  size_t bytes_read() const { return table_->text.size() - rest_.size(); }

 private:
  bool is_blank(char letter) const { return letter == ' ' || (letter == '\t' && delimiter_ != '\t'); }
  void skip_blanks();
  void read_quoted(std::string& cell);
  void read_cell(std::string& cell);
  bool pass_delimiter();

  const TableText* table_;
  std::string_view rest_;
  char delimiter_;
  int64_t line_;
};

// "comma", "tab" and so on.
std::string delimiter_name(char delimiter);

}  // namespace covey
