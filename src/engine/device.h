// What the engine needs from a back end. Work is queued in order and may finish later; `download` and
// `wait` return when all of it has. One thread uses a device.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "engine/frame.h"
#include "engine/plan.h"
#include "engine/server_step.h"
#include "engine/work_log.h"
#include "federation/trainer.h"

namespace covey {

constexpr int64_t kFloatBytes = sizeof(float);

// A block of the device's memory. It must not outlive the device.
using Memory = std::unique_ptr<void, std::function<void(void*)>>;

template <class T>
T* data_of(const Memory& memory) {
  return static_cast<T*>(memory.get());
}

// A client of more steps than this is trained in stretches, between which the host waits and hears signals.
constexpr int kStepsBetweenWaits = 256;

struct Concurrency {
  int slots = 1;    // clients in a wave
  int lanes = 1;    // of those, how many are in the middle of a step at once
  int threads = 1;  // on the CPU
};

// A plan bound to memory. Both methods work on the slots in `Frame::slots`, already uploaded.
class Executor {
 public:
  virtual ~Executor() = default;

  // Runs each client from its beginning to its end. `slots` is the host's copy.
  virtual void run_clients(std::span<const Slot> slots) = 0;

  virtual void combine(const WaveShare& wave) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  // Uninitialised, and aligned to kAlignedFloats.
  virtual Memory allocate(int64_t bytes) = 0;

  // What can still be allocated, less a margin.
  virtual int64_t free_bytes() = 0;

  // Whether kernels can read the host's memory in place.
  virtual bool reads_host_memory() const = 0;

  virtual DeviceTraits traits() const = 0;

  // The source may be reused at once.
  virtual void upload(void* target, std::span<const std::byte> source) = 0;
  virtual void download(std::span<std::byte> target, const void* source) = 0;

  // Queues a download, and returns what waits for that alone and fills the target. One at a time.
  virtual std::function<void()> start_download(std::span<std::byte> target, const void* source) {
    download(target, source);
    return [] {};
  }

  virtual void zero(void* target, int64_t bytes) = 0;
  virtual void wait() = 0;

  // What --parallel means here. These depend on their arguments and the device alone, never on free memory,
  // so that one --parallel always gives one result.
  virtual int most_parallel(int cohort) const = 0;
  virtual Concurrency training_concurrency(int parallel, int cohort, int64_t bytes_per_slot) const = 0;
  virtual Concurrency evaluation_concurrency(int parallel, int batches, int64_t bytes_per_lane) const = 0;
  virtual int evaluation_batch() const = 0;
  virtual int64_t evaluation_bytes() const = 0;  // the most for one batch's activations

  virtual std::unique_ptr<Executor> bind(const Plan& plan, const Frame& frame,
                                         const Concurrency& concurrency) = 0;
  virtual void server_step(const ServerStep& step, int threads) = 0;

  virtual DeviceUsage usage() = 0;

  // Plans bound from now on, and server steps, add each launch to the log. It must outlive them.
  virtual void log_work(WorkLog& log) = 0;

  Memory zeros(int64_t floats) {
    Memory memory = allocate(floats * kFloatBytes);
    zero(memory.get(), floats * kFloatBytes);
    return memory;
  }

  template <class Container>
  void upload_all(void* target, const Container& items) {
    upload(target, std::as_bytes(std::span(items)));
  }

  template <class Container>
  Memory copy_of(const Container& items) {
    Memory memory = allocate(static_cast<int64_t>(std::span(items).size_bytes()));
    upload_all(memory.get(), items);
    return memory;
  }
};

}  // namespace covey
