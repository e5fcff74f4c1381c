// Turns SIGINT, SIGTERM and SIGHUP into a request that work stops at its next safe point.
#pragma once

#include <stop_token>

#include "base/error.h"

namespace covey {

void catch_stop_signals();

// The signal that arrived, or 0.
int stop_signal();

// While it lasts, the work of the thread that made it can be given up by that token, from any thread. No
// other work in the process is touched.
class Interruptible {
 public:
  explicit Interruptible(std::stop_token token);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  std::stop_token outer_;
};

// This thread's, to hand to the threads that help it.
const std::stop_token& interruption_token();

struct Interruption : Error {
  Interruption() : Error(kExitFailed, "the work was interrupted", "") {}
};

// After a signal or an interruption.
bool should_stop(const std::stop_token& token = interruption_token());

// Throws if so. After a signal, the exit status is 128 plus its number.
void throw_if_stopped();

}  // namespace covey
