// What one cell of a table holds.
#pragma once

#include <optional>
#include <string_view>

namespace covey {

// Empty, ?, NA, N/A, #N/A, <NA>, NaN or NULL, in any letter case.
bool is_missing(std::string_view cell);

// Those, and the likes of None, - and #DIV/0!, which could be names but are no numbers.
bool is_missing_number(std::string_view cell);

struct NumberStyle {
  char decimal = '.';
  bool grouped = false;  // whether the other mark may stand between thousands
};

// Finite numbers only.
std::optional<double> number_in(std::string_view cell, NumberStyle style);

// As `number_in`, and also true and false, yes and no, or Y and N as 1 and 0.
std::optional<double> value_in(std::string_view cell, NumberStyle style);

// A number in any style, a date, or a whole word for true or false.
bool looks_like_value(std::string_view cell);

}  // namespace covey
