// Where two sets of named values differ.
#pragma once

#include <map>
#include <string>

namespace covey {

// Calls `report` with each such key, in order, and its two values. One that is missing is "unset".
template <class Report>
void for_each_change(const std::map<std::string, std::string>& one,
                     const std::map<std::string, std::string>& other, Report report) {
  auto all = one;
  all.insert(other.begin(), other.end());
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    const auto value_in = [&](const auto& values) { return values.contains(key) ? values.at(key) : "unset"; };
    if (value_in(one) != value_in(other)) report(key, value_in(one), value_in(other));
  }
}

}  // namespace covey
