// A stand-in for libcuda.so.1 that runs Covey's kernels on the host. It proves logic, never speed.
//
// Queued work runs only when the host waits for it, fresh memory is NaN, and launches are held to a real
// card's limits. These variables describe the pretend machine:
//   COVEY_STAND_IN_GPUS, _CAPABILITY (80 for 8.0), _MEMORY_MIB, _MULTIPROCESSORS, _INIT_RESULT, _FAULT
// With COVEY_STAND_IN_COUNT_LAUNCHES=1, it says how many kernels have run when a stream is destroyed.
#include "gpu/driver.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/cuda/kernels/arguments.h"
#include "stand_in/hardware.h"

namespace covey::stand_in {
namespace {

using gpu::DeviceAddress;
using gpu::Handle;
using gpu::kSuccess;
using gpu::Result;
using gpu::Uuid;
using Work = std::vector<std::function<void()>>;

constexpr Result kInvalidValue = 1;
constexpr Result kInvalidContext = 201;
constexpr Result kNotFound = 500;
constexpr Result kCaptureUnsupported = 900;

struct Event {
  bool passed = false;
  std::chrono::steady_clock::time_point time;
};

struct Card {
  bool has_context = false;
  std::map<DeviceAddress, size_t> blocks;
  size_t allocated = 0;
  long launches = 0;
  Work queue;
  std::unique_ptr<Work> capturing;
  std::minstd_rand random{2};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure should repeat
};

// Covey drives each GPU from a thread of its own, so memory that another thread uses is not found.
thread_local Card card;

int setting(const char* name, int fallback) {
  const char* value = std::getenv((std::string("COVEY_STAND_IN_") + name).c_str());
  return value == nullptr ? fallback : std::stoi(value);
}

int capability() {
  return setting("CAPABILITY", 80);
}

size_t total_bytes() {
  return static_cast<size_t>(setting("MEMORY_MIB", 2048)) << 20;
}

void* pointer(DeviceAddress address) {
  return std::bit_cast<void*>(address);
}

bool is_allocated(DeviceAddress address, size_t bytes) {
  auto next = card.blocks.upper_bound(address);
  return next != card.blocks.begin() && address + bytes <= std::prev(next)->first + std::prev(next)->second;
}

Result enqueue(std::function<void()> work) {
  (card.capturing ? *card.capturing : card.queue).push_back(std::move(work));
  return kSuccess;
}

Result drain() {
  if (card.capturing) return kCaptureUnsupported;
  static std::mutex one_block_at_a_time;
  const std::lock_guard lock(one_block_at_a_time);
  for (const auto& work : std::exchange(card.queue, {})) work();
  return kSuccess;
}

void run_grid(const Kernel& kernel, int across, int down, int deep, int threads, int shared_bytes,
              const void* argument) {
  ++card.launches;
  std::vector<int> order(static_cast<size_t>(across) * down * deep);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, card.random);
  for (const int index : order) {
    run_block({index % across, index / across % down, index / across / down, across}, threads, shared_bytes,
              [&] { kernel.run(argument); });
  }
}

std::string_view fault() {
  static const char* const name = std::getenv("COVEY_STAND_IN_FAULT");
  return name == nullptr ? "" : name;
}

// Faults in one path of one kernel, to show that a run's first check takes that path.
void spoil(const Kernel& kernel, void* argument) {
  const auto is = [&](std::string_view prefix) {
    return std::ranges::any_of(kernels(), [&](const auto& named) {
      return &named.second == &kernel && named.first.starts_with(prefix);
    });
  };
  if (fault() == "pooled_slab" && is("slab_mma")) {
    // The parts of a cut sum are pooled by another kernel, which this leaves sound.
    MatMul& op = static_cast<cuda::MatMulArguments*>(argument)->op;
    if (op.pooling.of == Pooling::Of::Output && op.a.summed.inner > cuda::kDepth) op.epilogue.bias = {};
  } else if (fault() == "pooled_gradient" && is("matmul_mma")) {
    MatMul& op = static_cast<cuda::MatMulArguments*>(argument)->op;
    if (op.pooling.of == Pooling::Of::Right) op.epilogue.descend = false;
  } else if (fault() == "dropout_gate" && is("pointwise")) {
    Pointwise& op = static_cast<cuda::Arguments<Pointwise>*>(argument)->op;
    if (op.function == Pointwise::Function::Dropout) op.other = {};
  } else if (fault() == "lone_sum" && is("column_sums")) {
    static_cast<cuda::MatMulArguments*>(argument)->op.k = {0};
  } else if (fault() == "joined_sums" && is("short_sums")) {
    static_cast<cuda::ShortSumArguments*>(argument)->sums[1].rows = {0};
  } else if (fault() == "norm_stages" && is("norm_gradient_stages")) {
    static_cast<cuda::BackwardNormArguments*>(argument)->values.op.shifts = {};
  }
}

template <class T>
Result give(T* target, T value) {
  *target = value;
  return kSuccess;
}

template <class T>
Result destroy(Handle handle) {
  delete static_cast<T*>(handle);
  return kSuccess;
}

}  // namespace

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

bool tensor_cores_are_faulty() {
  static const bool faulty = fault() == "mma";
  return faulty;
}

// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter): the driver's names
#pragma GCC visibility push(default)
extern "C" {

// Declared from the product's table, so that a definition with other parameters does not compile.
#define COVEY_DECLARE_CALL(name, parameters) Result name parameters;
COVEY_DRIVER_CALLS(COVEY_DECLARE_CALL)

Result cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '\0' ? gpu::kNoDevice : setting("INIT_RESULT", kSuccess);
}

Result cuGetErrorName(Result, const char** name) {
  return give<const char*>(name, "CUDA_ERROR_FROM_STAND_IN");
}
Result cuDeviceGetCount(int* count) {
  return give(count, setting("GPUS", 1));
}
Result cuDeviceGet(int* device, int index) {
  return give(device, index);
}
Result cuDeviceTotalMem_v2(size_t* bytes, int) {
  return give(bytes, total_bytes());
}

Result cuDeviceGetName(char* name, int size, int) {
  return std::snprintf(name, size, "Host stand-in (not a GPU)") > 0 ? kSuccess : kInvalidValue;
}

Result cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  std::memset(uuid->bytes, 0xa0 + device, sizeof uuid->bytes);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int) {
  if (attribute == gpu::kAttributeMajor) return give(value, capability() / 10);
  if (attribute == gpu::kAttributeMinor) return give(value, capability() % 10);
  if (attribute == gpu::kAttributeMultiprocessors) return give(value, setting("MULTIPROCESSORS", 4));
  return attribute == gpu::kAttributeIntegrated ? give(value, 0) : kInvalidValue;
}

Result cuDevicePrimaryCtxRetain(Handle* context, int) {
  return give<Handle>(context, &card);
}
Result cuDevicePrimaryCtxRelease_v2(int) {
  return drain();
}
Result cuCtxSetCurrent(Handle context) {
  return give(&card.has_context, context == &card);
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  *total = total_bytes();
  return give(free, total_bytes() - card.allocated);
}

Result cuMemAlloc_v2(DeviceAddress* address, size_t bytes) {
  if (!card.has_context) return kInvalidContext;
  if (card.capturing) return kCaptureUnsupported;
  if (bytes == 0) return kInvalidValue;
  void* block = nullptr;
  if (card.allocated + bytes > total_bytes() || posix_memalign(&block, 256, bytes) != 0) {
    return gpu::kOutOfMemory;
  }
  std::memset(block, 0xff, bytes);
  card.allocated += bytes;
  *address = std::bit_cast<DeviceAddress>(block);
  card.blocks[*address] = bytes;
  return kSuccess;
}

Result cuMemFree_v2(DeviceAddress address) {
  if (!card.blocks.contains(address)) violation("only a whole block can be freed, and only once");
  card.allocated -= card.blocks.extract(address).mapped();
  std::free(pointer(address));
  return kSuccess;
}

Result cuMemcpyHtoDAsync_v2(DeviceAddress target, const void* source, size_t bytes, Handle) {
  if (!is_allocated(target, bytes)) return kInvalidValue;
  return enqueue([target, staged = std::string(static_cast<const char*>(source), bytes)] {
    std::memcpy(pointer(target), staged.data(), staged.size());
  });
}

Result cuMemcpyDtoHAsync_v2(void* target, DeviceAddress source, size_t bytes, Handle) {
  return is_allocated(source, bytes) ? enqueue([=] { std::memcpy(target, pointer(source), bytes); })
                                     : kInvalidValue;
}

Result cuMemsetD8Async(DeviceAddress target, unsigned char value, size_t bytes, Handle) {
  return is_allocated(target, bytes) ? enqueue([=] { std::memset(pointer(target), value, bytes); })
                                     : kInvalidValue;
}

Result cuModuleLoadData(Handle* module, const void* image) {
  constexpr uint32_t kFatbinMagic = 0xba55ed50;
  if (image == nullptr || *static_cast<const uint32_t*>(image) != kFatbinMagic) return kInvalidValue;
  return card.has_context ? give<Handle>(module, &kernels()) : kInvalidContext;
}

Result cuModuleUnload(Handle) {
  return kSuccess;
}

Result cuModuleGetFunction(Handle* function, Handle, const char* name) {
  const auto found = kernels().find(name);
  if (found == kernels().end() || (capability() < 80 && std::strstr(name, "mma") != nullptr)) {
    return kNotFound;
  }
  return give<Handle>(function, &found->second);
}

Result cuFuncSetAttribute(Handle function, int attribute, int bytes) {
  // The lowest limits of the supported cards: a T4's, and with tensor cores an RTX 3090's.
  if (attribute != gpu::kFunctionMostDynamicShared || bytes > (capability() < 80 ? 64 : 99) << 10) {
    return kInvalidValue;
  }
  return give(&static_cast<Kernel*>(function)->most_shared_bytes, bytes);
}

Result cuLaunchKernel(Handle function, unsigned across, unsigned down, unsigned deep, unsigned threads,
                      unsigned threads_down, unsigned threads_deep, unsigned shared_bytes, Handle,
                      void** arguments, void**) {
  const Kernel& kernel = *static_cast<Kernel*>(function);
  if (across == 0 || down == 0 || deep == 0 || across > INT32_MAX || down > 65535 || deep > 65535 ||
      threads_down * threads_deep != 1 || std::cmp_greater(threads, kernel.most_threads) ||
      std::cmp_greater(shared_bytes, kernel.most_shared_bytes)) {
    return kInvalidValue;
  }
  const auto* bytes = static_cast<const std::byte*>(arguments[0]);
  std::vector argument(bytes, bytes + kernel.argument_bytes);
  spoil(kernel, argument.data());
  return enqueue([=, &kernel, argument = std::move(argument)] {
    run_grid(kernel, across, down, deep, threads, shared_bytes, argument.data());
  });
}

Result cuStreamCreate(Handle* stream, unsigned) {
  return give<Handle>(stream, &card.queue);
}
Result cuStreamDestroy_v2(Handle) {
  const Result result = drain();
  if (setting("COUNT_LAUNCHES", 0) != 0) (void)std::fprintf(stderr, "launches: %ld\n", card.launches);
  return result;
}
Result cuStreamSynchronize(Handle) {
  return drain();
}

Result cuStreamBeginCapture_v2(Handle, int) {
  card.capturing = std::make_unique<Work>();
  return kSuccess;
}

Result cuStreamEndCapture(Handle, Handle* graph) {
  return give<Handle>(graph, card.capturing.release());
}

Result cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long) {
  return give<Handle>(executable, new Work(*static_cast<Work*>(graph)));
}

Result cuGraphLaunch(Handle executable, Handle) {
  for (const auto& work : *static_cast<Work*>(executable)) enqueue(work);
  return kSuccess;
}

Result cuGraphDestroy(Handle graph) {
  return destroy<Work>(graph);
}
Result cuGraphExecDestroy(Handle executable) {
  return destroy<Work>(executable);
}

// An event may be destroyed while it is still queued.
using SharedEvent = std::shared_ptr<Event>;

Result cuEventCreate(Handle* event, unsigned) {
  return give<Handle>(event, new SharedEvent(std::make_shared<Event>()));
}
Result cuEventDestroy_v2(Handle event) {
  return destroy<SharedEvent>(event);
}
Result cuEventQuery(Handle event) {
  return (*static_cast<SharedEvent*>(event))->passed ? kSuccess : gpu::kNotReady;
}

Result cuEventRecord(Handle handle, Handle) {
  const SharedEvent event = *static_cast<SharedEvent*>(handle);
  event->passed = false;
  return enqueue([event] { *event = {true, std::chrono::steady_clock::now()}; });
}

Result cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  const Event& first = **static_cast<SharedEvent*>(start);
  const Event& last = **static_cast<SharedEvent*>(end);
  if (!first.passed || !last.passed) return gpu::kNotReady;
  return give(milliseconds, std::chrono::duration<float, std::milli>(last.time - first.time).count());
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming,readability-named-parameter)

}  // namespace covey::stand_in
