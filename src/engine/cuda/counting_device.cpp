#include "engine/cuda/counting_device.h"

#include <sys/mman.h>

#include <algorithm>

#include "engine/cuda/stepwise_executor.h"

namespace covey::cuda {

// Addresses with no memory behind them: the engine does sums on them, and a kernel's choice reads their
// alignment.
Memory CountingDevice::allocate(int64_t bytes) {
  const size_t length = std::max<int64_t>(bytes, 1);
  void* start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  allocated_bytes_ += bytes;
  return {start, [length](void* block) { munmap(block, length); }};
}

std::unique_ptr<Executor> CountingDevice::bind(const Plan& plan, const Frame& frame,
                                               const Concurrency& concurrency) {
  return std::make_unique<StepwiseExecutor>([this](const StageRun& run) { log_launches(run, {}, *log_); },
                                            target_, plan, frame, concurrency.slots);
}

void CountingDevice::server_step(const ServerStep& step, int /*threads*/) {
  log_->add(step, 0);
}

}  // namespace covey::cuda
