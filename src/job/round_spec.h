// The `round` and `compress` sections of a job: how long a round waits, for how many, and in what form.
#pragma once

#include <optional>

namespace covey {

class Section;

struct RoundSpec {
  std::optional<int> quorum = {};  // empty: all
  double grace = 30;               // in seconds
  double deadline = 3600;
  int buffer = 0;  // if not 0, a round ends once so many updates have come, whichever model they began from
  double staleness = 0.5;
};

// The `compress` section. At most one is set.
struct Compression {
  int bits = 0;
  double top = 0;  // the share of the weights that is sent

  bool is_on() const { return bits != 0 || top != 0; }
};

Compression parse_compression(const Section& job);

RoundSpec parse_round(const Section& job, std::optional<int> default_quorum);

}  // namespace covey
