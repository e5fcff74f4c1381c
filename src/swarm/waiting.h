// Waits that a thread's stop cuts short.
#pragma once

#include <condition_variable>
#include <stop_token>

namespace covey::swarm {

inline std::chrono::microseconds span_of(double seconds) {
  return std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::duration<double>(seconds));
}

// False once stopped.
inline bool rest(const std::stop_token& stop, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, span_of(seconds), [] { return false; });
  return !stop.stop_requested();
}

}  // namespace covey::swarm
