#include "data/table/cells.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/table/dates.h"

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

std::optional<double> plain_number(std::string text, NumberStyle style) {
  const char mark = style.decimal == '.' ? ',' : '.';
  if (style.grouped ? !remove_grouping(text, mark, style.decimal) : text.find(mark) != std::string::npos) {
    return std::nullopt;
  }
  if (!remove_grouping(text, ' ', style.decimal) || !remove_grouping(text, '\'', style.decimal))
    return std::nullopt;
  std::ranges::replace(text, ',', '.');
  return parse_number(text);
}

// Accounts write -1.5 as (1.5) or 1.5-.
std::optional<double> written_number(std::string_view cell, NumberStyle style) {
  const bool is_bracketed = cell.starts_with('(') && cell.ends_with(')');
  // But 1- may be a grade.
  const bool ends_in_minus = cell.ends_with('-') && cell.find(style.decimal) != std::string_view::npos;
  if (!is_bracketed && !ends_in_minus) return plain_number(std::string(cell), style);
  cell.remove_suffix(1);
  return plain_number("-" + std::string(cell.substr(is_bracketed ? 1 : 0)), style);
}

bool is_among(std::string_view cell, std::initializer_list<std::string_view> words) {
  constexpr size_t kLongest = 7;
  return cell.size() <= kLongest && std::ranges::count(words, lower_case(cell)) > 0;
}

bool starts_with_digit(std::string_view cell) {
  return !cell.empty() && cell[0] >= '0' && cell[0] <= '9';
}

}  // namespace

bool is_missing(std::string_view cell) {
  return !starts_with_digit(cell) && is_among(cell, {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"});
}

bool is_missing_number(std::string_view cell) {
  return !starts_with_digit(cell) &&
         (is_missing(cell) || is_among(cell, {"none", "-", "--", "\u2013", "\u2014", ".", "n.a.", "nat",
                                              "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}));
}

std::optional<double> number_in(std::string_view cell, NumberStyle style) {
  std::optional<double> number = style.decimal == '.' ? parse_number(cell) : std::nullopt;
  if (!number) number = written_number(cell, style);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<double> value_in(std::string_view cell, NumberStyle style) {
  if (const std::optional<double> number = number_in(cell, style)) return number;
  if (is_among(cell, {"true", "yes", "y"})) return 1;
  if (is_among(cell, {"false", "no", "n"})) return 0;
  return std::nullopt;
}

bool looks_like_value(std::string_view cell) {
  // Alone, y and n are as likely to be names.
  return !is_among(cell, {"y", "n"}) &&
         (value_in(cell, {'.', true}) || number_in(cell, {',', true}) || date_in(cell));
}

}  // namespace covey
