#include "record/csv.h"

#include "base/text.h"

namespace covey {

std::string csv_text(const std::string& text) {
  const std::string start = trimmed(text);
  const bool is_formula = start.find_first_of("=+-@") == 0 && !parse_number(start);
  std::string cell = (is_formula ? "'" : "") + printable(text);
  if (cell.find_first_of(",;\"") == std::string::npos) return cell;
  return '"' + join(split(cell, '"'), "\"\"") + '"';
}

std::string csv_row(const std::vector<std::string>& cells) {
  return join(cells, ",") + "\n";
}

}  // namespace covey
