// Says which of a program's metrics are missing from a round's means, or cover only some of its clients.
#pragma once

#include <set>

#include "federation/metrics.h"

namespace covey {

// Each kind of fault is warned of once.
class MetricWarnings {
 public:
  // `when` is such as "round 3".
  void check(const std::string& when, const Metrics& metrics);

 private:
  std::set<Omission> told_;
  bool has_told_of_partial_ = false;
  bool has_told_of_no_examples_ = false;
};

}  // namespace covey
