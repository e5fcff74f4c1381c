// Markup that text cannot get into unescaped.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace covey::report {

struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
};

std::string escaped(std::string_view text);

template <class Value>
auto as_markup(const Value& value) {
  if constexpr (std::is_same_v<Value, Html>) {
    return std::string_view(value.markup);
  } else if constexpr (std::is_arithmetic_v<Value>) {
    return value;
  } else {
    return escaped(value);
  }
}

// Formats as fmt does. Any value that is not a number or Html is escaped.
template <class... Values>
Html html(const char* pattern, const Values&... values) {
  return {fmt::format(fmt::runtime(pattern), as_markup(values)...)};
}

// The first row is the heading.
Html table(const std::vector<std::vector<Html>>& rows);

// The same for the same index, and far from its neighbours'.
std::string colour(size_t index);
Html swatch(const std::string& fill, std::string_view label);

// The text, cut to so many characters.
std::string shortened(std::string_view text, size_t most);

}  // namespace covey::report
