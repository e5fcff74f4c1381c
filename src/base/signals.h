// Turns SIGINT, SIGTERM and SIGHUP into a request that work stops at its next safe point.
#pragma once

namespace covey {

void catch_stop_signals();

// The signal that arrived, or 0.
int stop_signal();

// Throws an Error whose exit status is 128 plus the signal, if one arrived.
void throw_if_stopped();

}  // namespace covey
