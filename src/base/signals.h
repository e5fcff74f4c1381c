// Turns SIGINT, SIGTERM and SIGHUP into a request that work stops at its next safe point.
#pragma once

#include "base/error.h"

namespace covey {

void catch_stop_signals();

// The signal that arrived, or 0.
int stop_signal();

// Asks, from any thread, that the work in hand be given up while the process goes on. It holds until undone.
void interrupt_work(bool is_asked);

struct Interruption : Error {
  Interruption() : Error(kExitFailed, "the work was interrupted", "") {}
};

// After a signal or an interruption.
bool should_stop();

// Throws if so. After a signal, the exit status is 128 plus its number.
void throw_if_stopped();

// The same, for a thread that is not doing the work in hand.
void throw_if_signalled();

}  // namespace covey
