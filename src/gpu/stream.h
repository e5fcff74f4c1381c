// A GPU's context with one queue of work, and owners for what is made in it.
#pragma once

#include <functional>
#include <memory>
#include <span>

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

// Used only from the thread that made it.
class Stream {
 public:
  Stream(const Driver& driver, GpuInfo gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() = default;

  const GpuInfo& gpu() const { return gpu_; }

  Owned allocate(int64_t bytes);
  int64_t free_bytes() const;
  int64_t peak_allocated_bytes() const { return peak_bytes_; }

  // The host's memory is pageable, so the driver has read it by the time that `upload` returns.
  void upload(void* target, std::span<const std::byte> source) const;
  void download(std::span<std::byte> target, const void* source) const;
  void zero(void* target, int64_t bytes) const;
  void wait() const;

  Owned load_module(const void* image) const;
  Handle find_kernel(const Owned& module, const char* name, int shared_bytes) const;

  // The kernel takes one argument, which is copied at once.
  void launch(Handle kernel, Grid grid, int threads, int shared_bytes, void* argument) const;

  // Records the launches that `enqueue` makes into a graph, without running them.
  Owned capture(const std::function<void()>& enqueue) const;
  void replay(const Owned& graph) const;

  Owned make_event() const;
  void record(const Owned& event) const;
  bool has_passed(const Owned& event) const;
  double seconds_between(const Owned& start, const Owned& end) const;

 private:
  const Driver& driver_;
  GpuInfo gpu_;
  Owned context_;
  Owned stream_;
  int64_t allocated_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace covey::gpu
