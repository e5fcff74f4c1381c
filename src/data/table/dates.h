// Dates in a table's cells, as numbers.
#pragma once

#include <optional>
#include <string_view>

namespace covey {

// In years since the start of 2000. The two differ only for the likes of 01/02/2024. One is empty for
// 31/01/2024, and both if the century is left out or there is no such day.
struct Date {
  std::optional<double> day_first;
  std::optional<double> month_first;
};

// A time of day may follow. It counts as UTC unless it has an offset.
std::optional<Date> date_in(std::string_view cell);

}  // namespace covey
