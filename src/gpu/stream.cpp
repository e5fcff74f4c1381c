#include "gpu/stream.h"

#include <algorithm>
#include <bit>

#include "base/machine.h"

namespace covey::gpu {
namespace {

DeviceAddress address_of(const void* pointer) {
  return std::bit_cast<DeviceAddress>(pointer);
}

}  // namespace

Stream::Stream(const Driver& driver, GpuInfo gpu) : driver_(driver), gpu_(std::move(gpu)) {
  Handle context = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, gpu_.device), "starting");
  context_ = {context, [this](void* /*context*/) { driver_.cuDevicePrimaryCtxRelease_v2(gpu_.device); }};
  driver.check(driver.cuCtxSetCurrent(context), "starting");
  Handle stream = nullptr;
  driver.check(driver.cuStreamCreate(&stream, kStreamNonBlocking), "starting");
  stream_ = {stream, driver.cuStreamDestroy_v2};
}

Owned Stream::allocate(int64_t bytes) {
  DeviceAddress address = 0;
  driver_.check(driver_.cuMemAlloc_v2(&address, std::max<int64_t>(bytes, 1)), "allocating memory");
  allocated_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, allocated_bytes_);
  return {std::bit_cast<void*>(address), [this, bytes](void* block) {
            // Queued work may still use the block.
            driver_.cuStreamSynchronize(stream_.get());
            driver_.cuMemFree_v2(address_of(block));
            allocated_bytes_ -= bytes;
          }};
}

int64_t Stream::free_bytes() const {
  // On a Jetson the driver counts the page cache as used, though the kernel would give it up.
  if (gpu_.shares_host_memory) return available_memory_bytes();
  size_t free = 0;
  size_t total = 0;
  driver_.check(driver_.cuMemGetInfo_v2(&free, &total), "reporting its free memory");
  return static_cast<int64_t>(free);
}

void Stream::upload(void* target, std::span<const std::byte> source) const {
  driver_.check(driver_.cuMemcpyHtoDAsync_v2(address_of(target), source.data(), source.size(), stream_.get()),
                "receiving data");
}

void Stream::download(std::span<std::byte> target, const void* source) const {
  driver_.check(driver_.cuMemcpyDtoHAsync_v2(target.data(), address_of(source), target.size(), stream_.get()),
                "running kernels");
  wait();
}

void Stream::zero(void* target, int64_t bytes) const {
  driver_.check(driver_.cuMemsetD8Async(address_of(target), 0, bytes, stream_.get()), "clearing memory");
}

void Stream::wait() const {
  driver_.check(driver_.cuStreamSynchronize(stream_.get()), "running kernels");
}

Owned Stream::load_module(const void* image) const {
  Handle module = nullptr;
  driver_.check(driver_.cuModuleLoadData(&module, image), "loading Covey's kernels");
  return {module, driver_.cuModuleUnload};
}

Handle Stream::find_kernel(const Owned& module, const char* name, int shared_bytes) const {
  Handle kernel = nullptr;
  driver_.check(driver_.cuModuleGetFunction(&kernel, module.get(), name), "loading Covey's kernels");
  // A kernel gets more than 48 KiB only by asking.
  driver_.check(driver_.cuFuncSetAttribute(kernel, kFunctionMostDynamicShared, shared_bytes),
                "reserving shared memory");
  return kernel;
}

void Stream::launch(Handle kernel, Grid grid, int threads, int shared_bytes, void* argument) const {
  driver_.check(driver_.cuLaunchKernel(kernel, grid.x, grid.y, grid.z, threads, 1, 1, shared_bytes,
                                       stream_.get(), &argument, nullptr),
                "launching a kernel");
}

Owned Stream::capture(const std::function<void()>& enqueue) const {
  const auto check = [&](Result result) { driver_.check(result, "building a CUDA graph"); };
  check(driver_.cuStreamBeginCapture_v2(stream_.get(), kCaptureThreadLocal));
  Handle recorded = nullptr;
  try {
    enqueue();
  } catch (...) {
    driver_.cuStreamEndCapture(stream_.get(), &recorded);
    const Owned discarded(recorded, driver_.cuGraphDestroy);
    throw;
  }
  check(driver_.cuStreamEndCapture(stream_.get(), &recorded));
  const Owned graph(recorded, driver_.cuGraphDestroy);
  Handle executable = nullptr;
  check(driver_.cuGraphInstantiateWithFlags(&executable, graph.get(), 0));
  return {executable, driver_.cuGraphExecDestroy};
}

void Stream::replay(const Owned& graph) const {
  driver_.check(driver_.cuGraphLaunch(graph.get(), stream_.get()), "launching a CUDA graph");
}

Owned Stream::make_event() const {
  Handle event = nullptr;
  driver_.check(driver_.cuEventCreate(&event, 0), "timing its work");
  return {event, driver_.cuEventDestroy_v2};
}

void Stream::record(const Owned& event) const {
  driver_.check(driver_.cuEventRecord(event.get(), stream_.get()), "timing its work");
}

bool Stream::has_passed(const Owned& event) const {
  const Result result = driver_.cuEventQuery(event.get());
  if (result != kNotReady) driver_.check(result, "running kernels");
  return result == kSuccess;
}

double Stream::seconds_between(const Owned& start, const Owned& end) const {
  float milliseconds = 0;
  driver_.check(driver_.cuEventElapsedTime(&milliseconds, start.get(), end.get()), "timing its work");
  return milliseconds * 1e-3;
}

}  // namespace covey::gpu
