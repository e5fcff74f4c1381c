// The CPU's threads. Each trains a client of its own; one that has none helps the others with their kernels.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace covey::cpu {

// Work done by all threads together.
using BusyNanoseconds = std::atomic<int64_t>;

class ThreadPool {
 public:
  ThreadPool(int threads, BusyNanoseconds& busy) : threads_(threads), busy_(busy) {}

  // Runs body(0) to body(lanes - 1), each on its own thread.
  void run_lanes(int lanes, const std::function<void(int)>& body);

  // From inside a lane: runs body(0) to body(count - 1), sharing them with any idle threads.
  // `body` must not throw.
  void share(int64_t count, const std::function<void(int64_t)>& body);

  // The same, over pieces [begin, end) of a range.
  void share_range(int64_t count, int64_t piece, const std::function<void(int64_t, int64_t)>& body);

  // How many threads a lane can expect to work on what it shares, itself included.
  int threads_per_lane() const;

 private:
  int threads_;
  BusyNanoseconds& busy_;
  std::atomic<int> working_lanes_{0};
};

}  // namespace covey::cpu
