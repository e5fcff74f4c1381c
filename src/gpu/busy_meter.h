// Measures how long a GPU works for this process, by its own clock.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "gpu/stream.h"

namespace covey::gpu {

// Events are used rather than NVML's utilisation, which counts other processes, averages over up to a
// second, and is missing on Jetsons and MIG slices.
class BusyMeter {
 public:
  explicit BusyMeter(const Stream& stream) : stream_(stream) {}

  // Times the work that `enqueue` queues. It must do nothing else, or its delays would count as work.
  void measure(const std::function<void()>& enqueue);

  // Of the measured work that has finished. Never waits.
  double seconds();

 private:
  struct Span {
    Owned start;
    Owned end;
  };

  const Stream& stream_;
  std::deque<Span> running_;
  std::vector<Span> spare_;
  double seconds_ = 0;
};

}  // namespace covey::gpu
