#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace covey {

// A histogram of durations in steps of half a percent, so that its size does not grow with the run.
struct RoundTimes {
  std::map<int, int64_t> counts;

  void add(double seconds);
  std::optional<double> median() const;
};

}  // namespace covey
