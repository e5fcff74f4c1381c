// A GPU's context with one queue of work, and owners for what is made in it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "base/error.h"
#include "gpu/driver.h"
#include "gpu/inventory.h"

namespace covey::gpu {

// Releases a driver object when it goes. It must not outlive its stream.
using Owned = std::unique_ptr<void, std::function<void(void*)>>;

struct Grid {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// A kernel takes one argument, which is copied at once.
struct KernelCall {
  Handle kernel = nullptr;
  Grid grid;
  int threads = 0;
  int shared_bytes = 0;
  const void* argument = nullptr;
};

struct OutOfMemory : Error {
  OutOfMemory(const Error& error, int64_t wanted) : Error(error), bytes(wanted) {}

  int64_t bytes;  // held, with those that were refused
};

// Used only from the thread that made it.
class Stream {
 public:
  Stream(const Driver& driver, GpuInfo gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() = default;

  const Driver& driver() const { return driver_; }
  const GpuInfo& gpu() const { return gpu_; }

  Owned allocate(int64_t bytes);
  int64_t free_bytes() const;
  int64_t allocated_bytes() const { return allocated_bytes_; }
  int64_t peak_allocated_bytes() const { return peak_bytes_; }
  void forget_peak() { peak_bytes_ = allocated_bytes_; }

  // The whole allocation that an address is in.
  std::span<std::byte> block_of(const void* address) const;

  // Host memory that a copy can use while the host goes on. A copy must have no other kind.
  Owned allocate_pinned(int64_t bytes) const;
  void copy_to_device(void* target, const void* pinned, size_t bytes) const;
  void copy_to_host(void* pinned, const void* source, size_t bytes) const;
  void copy_within(void* target, const void* source, size_t bytes) const;
  void zero(void* target, int64_t bytes) const;
  void wait() const;

  Owned load_module(const void* image) const;
  Handle find_kernel(const Owned& module, const char* name, int shared_bytes) const;

  // How many of its blocks a multiprocessor holds at once.
  int resident_blocks(Handle kernel, int threads, int shared_bytes) const;

  void launch(const KernelCall& call) const;
  void replay(const Owned& graph) const;

  Owned make_event() const;
  void record(const Owned& event) const;
  void wait_for(const Owned& event) const;
  bool has_passed(const Owned& event) const;
  double seconds_between(const Owned& start, const Owned& end) const;

 private:
  const Driver& driver_;
  GpuInfo gpu_;
  Owned context_;
  Owned stream_;
  std::map<std::byte*, size_t, std::greater<>> blocks_;
  int64_t allocated_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace covey::gpu
