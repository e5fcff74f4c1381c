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
  const Result result = driver_.cuMemAlloc_v2(&address, std::max<int64_t>(bytes, 1));
  if (result == kOutOfMemory)
    throw OutOfMemory(driver_.error(result, "allocating memory"), allocated_bytes_ + bytes);
  driver_.check(result, "allocating memory");
  allocated_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, allocated_bytes_);
  blocks_[std::bit_cast<std::byte*>(address)] = bytes;
  return {std::bit_cast<void*>(address), [this, bytes](void* block) {
            // Queued work may still use the block.
            driver_.cuStreamSynchronize(stream_.get());
            driver_.cuMemFree_v2(address_of(block));
            blocks_.erase(static_cast<std::byte*>(block));
            allocated_bytes_ -= bytes;
          }};
}

std::span<std::byte> Stream::block_of(const void* address) const {
  const auto found = blocks_.lower_bound(static_cast<const std::byte*>(address));
  ensure(found != blocks_.end() && address_of(address) <= address_of(found->first) + found->second,
         "the address is in the GPU's memory");
  return {found->first, found->second};
}

Owned Stream::allocate_pinned(int64_t bytes) const {
  void* block = nullptr;
  driver_.check(driver_.cuMemAllocHost_v2(&block, bytes), "pinning the host's memory");
  return {block, [this](void* pinned) {
            driver_.cuStreamSynchronize(stream_.get());
            driver_.cuMemFreeHost(pinned);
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

void Stream::copy_to_device(void* target, const void* pinned, size_t bytes) const {
  driver_.check(driver_.cuMemcpyHtoDAsync_v2(address_of(target), pinned, bytes, stream_.get()),
                "receiving data");
}

void Stream::copy_to_host(void* pinned, const void* source, size_t bytes) const {
  driver_.check(driver_.cuMemcpyDtoHAsync_v2(pinned, address_of(source), bytes, stream_.get()),
                "running kernels");
}

void Stream::copy_within(void* target, const void* source, size_t bytes) const {
  driver_.check(driver_.cuMemcpyDtoDAsync_v2(address_of(target), address_of(source), bytes, stream_.get()),
                "copying memory");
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

int Stream::resident_blocks(Handle kernel, int threads, int shared_bytes) const {
  int blocks = 0;
  driver_.check(driver_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
                "sizing a kernel");
  return blocks;
}

void Stream::launch(const KernelCall& call) const {
  void* argument = const_cast<void*>(call.argument);
  driver_.check(driver_.cuLaunchKernel(call.kernel, call.grid.x, call.grid.y, call.grid.z, call.threads, 1, 1,
                                       call.shared_bytes, stream_.get(), &argument, nullptr),
                "launching a kernel");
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

void Stream::wait_for(const Owned& event) const {
  driver_.check(driver_.cuEventSynchronize(event.get()), "running kernels");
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
