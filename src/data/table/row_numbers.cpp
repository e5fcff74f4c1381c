#include "data/table/row_numbers.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "base/text.h"

namespace covey {
namespace {

// Sorted. None, unless all are whole.
std::vector<float> distinct_whole_numbers(std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return value == std::floor(value); })) return {};
  std::vector<float> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return sorted;
}

}  // namespace

bool is_identifier_name(const std::string& name) {
  const std::string plain = lower_case(name);
  if (plain == "id" || plain == "mrn" || plain == "rowid") return true;
  if (plain.size() < 3 || !plain.ends_with("id")) return false;
  const char before = name[plain.size() - 3];
  return before == '_' || before == ' ' || before == '.' || before == '-' ||
         (before >= 'a' && before <= 'z' && name[plain.size() - 2] == 'I');
}

bool is_counter_name(const std::string& name) {
  const std::set<std::string> names{"#",  "idx", "index", "no",         "no.",
                                    "nr", "nr.", "row",   "row_number", "rownames"};
  return names.contains(lower_case(name));
}

bool are_identifiers(std::span<const float> values) {
  const std::vector<float> distinct = distinct_whole_numbers(values);
  // Beyond 2^24, float32 has made neighbours equal.
  return distinct.size() > 2 && (2 * distinct.size() > values.size() || distinct.back() > 0x1p24F);
}

bool are_row_numbers(std::span<const float> values, int64_t absent) {
  const std::vector<float> distinct = distinct_whole_numbers(values);
  return values.empty() ||
         (distinct.size() == values.size() &&
          distinct.back() - distinct.front() < static_cast<double>(std::ssize(values) + absent));
}

}  // namespace covey
