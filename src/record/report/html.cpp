#include "record/report/html.h"

#include <array>

#include "base/text.h"
#include "base/utf8.h"

namespace covey::report {

std::string escaped(std::string_view text) {
  std::string markup;
  for (const char each : printable(text)) {
    const bool is_special = std::string_view("<>&\"'").find(each) != std::string_view::npos;
    markup += is_special ? fmt::format("&#{};", int{each}) : std::string(1, each);
  }
  return markup;
}

Html table(const std::vector<std::vector<Html>>& rows) {
  Html body;
  for (const std::vector<Html>& row : rows) {
    Html cells;
    for (const Html& cell : row) cells += html(&row == &rows.front() ? "<th>{}</th>" : "<td>{}</td>", cell);
    body += html("<tr>{}</tr>\n", cells);
  }
  return html("<div class=wide><table>\n{}</table></div>\n", body);
}

std::string colour(size_t index) {
  constexpr std::array kFirst{"#2f6fd0", "#e07b18", "#2a9461", "#cf4a52", "#8660c4",
                              "#96694a", "#d068a8", "#1f9aa8", "#96992a", "#75808e"};
  return index < kFirst.size() ? kFirst[index]
                               : fmt::format("hsl({},48%,{}%)", index * 137 % 360, 38 + index % 2 * 20);
}

Html swatch(const std::string& fill, std::string_view label) {
  return html("<span class=key><i style='background:{}'></i>{}</span> ", fill, label);
}

std::string shortened(std::string_view text, size_t most) {
  size_t characters = 0;
  for (size_t index = 0; index < text.size(); ++index) {
    if (starts_character(text[index]) && characters++ == most)
      return std::string(text.substr(0, index)) + "…";
  }
  return std::string(text);
}

}  // namespace covey::report
