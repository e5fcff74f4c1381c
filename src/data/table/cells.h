// What one cell of a table holds.
#pragma once

#include <optional>
#include <string_view>

namespace covey {

// Empty, ?, NA, N/A, #N/A, NaN or NULL, in any letter case.
bool is_missing(std::string_view cell);

struct NumberStyle {
  char decimal = '.';
  bool grouped = false;  // whether the other mark may stand between thousands
};

// Finite numbers only.
std::optional<double> number_in(std::string_view cell, NumberStyle style);

// As `number_in`, and also true and false as 1 and 0.
std::optional<double> value_in(std::string_view cell, NumberStyle style);

// In any style.
bool looks_like_value(std::string_view cell);

}  // namespace covey
