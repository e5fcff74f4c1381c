#include "data/table/cells.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace covey {
namespace {

// Removes the marks from the likes of 12,345,678. False if one stands anywhere else.
bool remove_grouping(std::string& text, char mark, char decimal) {
  if (text.find(mark) == std::string::npos) return true;
  const size_t start = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t end = std::min(text.find(decimal), text.size());
  if (text[start] == '0' || text[start] == mark || text.find(mark, end) != std::string::npos) return false;
  for (size_t at = start; at < end; ++at) {
    if ((text[at] == mark) != ((end - at) % 4 == 0)) return false;
  }
  std::erase(text, mark);
  return true;
}

}  // namespace

bool is_missing(std::string_view cell) {
  if (cell.size() > 4) return false;
  const std::string word = lower_case(cell);
  return word.empty() || word == "?" || word == "na" || word == "n/a" || word == "#n/a" || word == "nan" ||
         word == "null";
}

std::optional<double> number_in(std::string_view cell, NumberStyle style) {
  std::optional<double> number;
  if (style.decimal == '.' && !style.grouped) {
    number = parse_number(cell);
  } else {
    std::string text(cell);
    const char mark = style.decimal == '.' ? ',' : '.';
    if (style.grouped ? !remove_grouping(text, mark, style.decimal) : text.find(mark) != std::string::npos) {
      return std::nullopt;
    }
    std::ranges::replace(text, ',', '.');
    number = parse_number(text);
  }
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<double> value_in(std::string_view cell, NumberStyle style) {
  if (const std::optional<double> number = number_in(cell, style)) return number;
  const std::string word = lower_case(cell.substr(0, 6));
  if (word == "true" || word == "yes") return 1;
  if (word == "false" || word == "no") return 0;
  return std::nullopt;
}

bool looks_like_value(std::string_view cell) {
  return value_in(cell, {'.', true}) || number_in(cell, {',', true});
}

}  // namespace covey
