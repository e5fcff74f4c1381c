// When a round stops waiting. Each client has its own clock, which starts with its task, so that a client
// that had to queue is treated as if all had started together.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "job/round_spec.h"

namespace covey {

class Quorum {
 public:
  Quorum(const RoundSpec& spec, int tasks)
      : spec_(spec), tasks_(tasks), needed_(std::min(spec.quorum.value_or(tasks), tasks)) {}

  void answered_after(double seconds) { times_.insert(std::ranges::upper_bound(times_, seconds), seconds); }
  void failed() { ++failures_; }

  // A client that can never answer is no longer one of `all`. A stated number stands.
  void withdraw() {
    --tasks_;
    if (!spec_.quorum) needed_ = tasks_;
  }

  int needed() const { return needed_; }
  int answers() const { return static_cast<int>(times_.size()); }
  bool is_met() const { return answers() >= needed_; }
  bool is_lost() const { return tasks_ - failures_ < needed_; }

  // The most that a task may take once the quorum has answered.
  double grace_limit() const {
    return is_met() && needed_ > 0 ? times_[needed_ - 1] + spec_.grace : INFINITY;
  }

 private:
  RoundSpec spec_;
  int tasks_;
  int needed_;
  int failures_ = 0;
  std::vector<double> times_;
};

}  // namespace covey
