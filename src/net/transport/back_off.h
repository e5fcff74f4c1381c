// Waits between tries that grow longer, and vary, so that many sites do not all return at once.
#pragma once

#include "base/clock.h"
#include "base/error.h"

namespace covey::net {

class BackOff {
 public:
  explicit BackOff(double first_seconds = 0.05, double most_seconds = 5)
      : next_(first_seconds), most_(most_seconds) {}

  double next_seconds();

  // Throws if a signal comes.
  void sleep();

  // Warns of a new problem, and of the same one only now and then.
  void complain(const Error& problem);

 private:
  double next_;
  double most_;
  std::string last_problem_;
  Stopwatch since_complaint_;
};

}  // namespace covey::net
