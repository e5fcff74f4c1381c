// The `round` section of a job: how long a round waits, and for how many.
#pragma once

#include <optional>

namespace covey {

class Section;

struct RoundSpec {
  std::optional<int> quorum = {};  // empty: all
  double grace = 30;               // in seconds
  double deadline = 3600;
};

RoundSpec parse_round(const Section& job, std::optional<int> default_quorum);

}  // namespace covey
