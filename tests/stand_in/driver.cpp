// A stand-in for libcuda.so.1 that runs Covey's kernels on the host. It proves logic, never speed.
//
// Queued work runs only as far as the host waits for it, a graph's nodes run in any order that their edges
// allow, fresh memory is NaN, and launches are held to a real card's limits. These variables describe the
// pretend machine:
//   COVEY_STAND_IN_GPUS, _CAPABILITY (80 for 8.0), _MEMORY_MIB, _GIVEN_MIB, _MULTIPROCESSORS,
//   _INTEGRATED, _INIT_RESULT, _FAULT
// With COVEY_STAND_IN_COUNT_CALLS=1, it says what it has been asked when a stream is destroyed.
#include "gpu/driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "stand_in/faults.h"
#include "stand_in/hardware.h"

namespace covey::stand_in {
namespace {

using gpu::DeviceAddress;
using gpu::Handle;
using gpu::KernelNode;
using gpu::kSuccess;
using gpu::Result;
using gpu::Uuid;
using Work = std::function<void()>;
using NamedKernel = std::pair<const std::string, Kernel>;
using Blocks = std::map<DeviceAddress, size_t>;

constexpr Result kInvalidValue = 1;
constexpr Result kInvalidContext = 201;
constexpr Result kNotFound = 500;

struct Event {
  long records = 0;
  bool passed = true;  // its latest record
  std::chrono::steady_clock::time_point time;
};

struct Node {
  Work work;
  std::vector<size_t> after;
};
using Graph = std::vector<Node>;

// An event may be destroyed while it is still queued.
using SharedEvent = std::shared_ptr<Event>;

struct Card {
  bool has_context = false;
  Blocks blocks;
  Blocks pinned;
  size_t allocated = 0;
  long launches = 0;
  long uploads = 0;
  long idle_waits = 0;  // after which nothing was queued
  std::deque<Work> queue;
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

// Of a multiprocessor, which keeps 1 KiB for each block from sm_80 on.
int shared_kibibytes() {
  const int own = capability();
  return own == 70 ? 96 : own == 75 ? 64 : own == 87 ? 164 : own == 90 ? 228 : 100;
}

int most_shared_bytes() {
  return (shared_kibibytes() - (capability() < 80 ? 0 : 1)) << 10;
}

bool holds(const Blocks& blocks, DeviceAddress address, size_t bytes) {
  auto next = blocks.upper_bound(address);
  return next != blocks.begin() && address + bytes <= std::prev(next)->first + std::prev(next)->second;
}

bool is_allocated(DeviceAddress address, size_t bytes) {
  return holds(card.blocks, address, bytes);
}

void require_pinned(const void* start, size_t bytes) {
  if (!holds(card.pinned, std::bit_cast<DeviceAddress>(start), bytes))
    violation("an asynchronous copy needs pinned memory");
}

Result enqueue(Work work) {
  card.queue.push_back(std::move(work));
  return kSuccess;
}

Result run_until(const std::function<bool()>& is_done) {
  static std::mutex one_block_at_a_time;
  const std::lock_guard lock(one_block_at_a_time);
  if (card.queue.empty() || is_done()) return kSuccess;
  if (fault() == "crash") violation("a crash was asked for");
  while (fault() == "hang") std::this_thread::sleep_for(std::chrono::seconds(1));
  for (; !card.queue.empty() && !is_done(); card.queue.pop_front()) card.queue.front()();
  card.idle_waits += card.queue.empty() ? 1 : 0;
  return kSuccess;
}

Result drain() {
  return run_until([] { return false; });
}

// Mostly the latest node that is ready, which is the likeliest to show a missing edge.
void run_graph(const Graph& graph) {
  std::vector<bool> done(graph.size());
  for (size_t left = graph.size(); left > 0; --left) {
    std::vector<size_t> ready;
    for (size_t node = 0; node < graph.size(); ++node) {
      const auto is_done = [&](size_t earlier) { return done[earlier]; };
      if (!done[node] && (fault() == "edges" || std::ranges::all_of(graph[node].after, is_done)))
        ready.push_back(node);
    }
    const size_t chosen = card.random() % 4 == 0 ? ready[card.random() % ready.size()] : ready.back();
    graph[chosen].work();
    done[chosen] = true;
  }
}

Result add_node(Handle* node, Handle handle, const Handle* after, size_t count, Work work) {
  if (!work) return kInvalidValue;
  Graph& graph = *static_cast<Graph*>(handle);
  Node& added = graph.emplace_back(Node{std::move(work), {}});
  for (size_t index = 0; index < count; ++index)
    added.after.push_back(std::bit_cast<size_t>(after[index]) - 1);
  *node = std::bit_cast<Handle>(graph.size());
  return kSuccess;
}

Work recording(const SharedEvent& event) {
  event->passed = false;
  return [event, record = ++event->records] {
    if (record == event->records) *event = {record, true, std::chrono::steady_clock::now()};
  };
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

// Empty if no card would take the launch.
Work launching(const KernelNode& launch) {
  const NamedKernel& named = *static_cast<NamedKernel*>(launch.kernel);
  const Kernel& kernel = named.second;
  const auto [across, down, deep] = std::to_array(launch.grid);
  if (across == 0 || down == 0 || deep == 0 || across > INT32_MAX || down > 65535 || deep > 65535 ||
      launch.block[1] * launch.block[2] != 1 || std::cmp_greater(launch.block[0], kernel.most_threads) ||
      std::cmp_greater(launch.shared_bytes, kernel.most_shared_bytes)) {
    return {};
  }
  const auto* bytes = static_cast<const std::byte*>(launch.arguments[0]);
  std::vector argument(bytes, bytes + kernel.argument_bytes);
  if (!spoil(named.first, argument.data())) return [] {};
  return [launch, own = &kernel, argument = std::move(argument)] {
    run_grid(*own, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0], launch.shared_bytes,
             argument.data());
  };
}

Kernel& kernel_of(Handle function) {
  return static_cast<NamedKernel*>(function)->second;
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

// Not the driver's: for tests that go through every kernel. Null past the last.
const char* stand_in_kernel_name(size_t index) {
  return index < kernels().size() ? std::next(kernels().begin(), static_cast<ptrdiff_t>(index))->first.c_str()
                                  : nullptr;
}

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
  if (attribute == gpu::kAttributeMostSharedBytes) return give(value, most_shared_bytes());
  return attribute == gpu::kAttributeIntegrated ? give(value, setting("INTEGRATED", 0)) : kInvalidValue;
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
  if (bytes == 0) return kInvalidValue;
  void* block = nullptr;
  // A Jetson can refuse memory that seems free.
  const size_t given = static_cast<size_t>(setting("GIVEN_MIB", INT32_MAX)) << 20;
  if (card.allocated + bytes > std::min(total_bytes(), given) || posix_memalign(&block, 256, bytes) != 0) {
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

Result cuMemAllocHost_v2(void** block, size_t bytes) {
  if (!card.has_context) return kInvalidContext;
  *block = std::malloc(bytes);
  card.pinned[std::bit_cast<DeviceAddress>(*block)] = bytes;
  return kSuccess;
}

Result cuMemFreeHost(void* block) {
  if (card.pinned.erase(std::bit_cast<DeviceAddress>(block)) == 0)
    violation("only pinned memory is freed so, and only once");
  std::free(block);
  return kSuccess;
}

// The source is read only when the copy's turn comes.
Result cuMemcpyHtoDAsync_v2(DeviceAddress target, const void* source, size_t bytes, Handle) {
  require_pinned(source, bytes);
  ++card.uploads;
  return is_allocated(target, bytes) ? enqueue([=] { std::memcpy(pointer(target), source, bytes); })
                                     : kInvalidValue;
}

Result cuMemcpyDtoHAsync_v2(void* target, DeviceAddress source, size_t bytes, Handle) {
  require_pinned(target, bytes);
  return is_allocated(source, bytes) ? enqueue([=] { std::memcpy(target, pointer(source), bytes); })
                                     : kInvalidValue;
}

Result cuMemcpyDtoDAsync_v2(DeviceAddress target, DeviceAddress source, size_t bytes, Handle) {
  if (!is_allocated(target, bytes) || !is_allocated(source, bytes)) return kInvalidValue;
  return enqueue([=] { std::memcpy(pointer(target), pointer(source), bytes); });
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
  return give<Handle>(function, &*found);
}

Result cuFuncSetAttribute(Handle function, int attribute, int bytes) {
  if (attribute != gpu::kFunctionMostDynamicShared || bytes > most_shared_bytes()) return kInvalidValue;
  // Several threads may drive a GPU each, and share this record.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  int& most = kernel_of(function).most_shared_bytes;
  return give(&most, std::max(most, bytes));
}

Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle function, int threads,
                                                   size_t shared_bytes) {
  const Kernel& kernel = kernel_of(function);
  if (threads > kernel.most_threads || std::cmp_greater(shared_bytes, kernel.most_shared_bytes))
    return give(blocks, 0);
  const int each = static_cast<int>(shared_bytes) + (capability() < 80 ? 1 : 1024);
  return give(blocks, std::min(kernel.most_blocks, (shared_kibibytes() << 10) / each));
}

Result cuLaunchKernel(Handle function, unsigned across, unsigned down, unsigned deep, unsigned threads,
                      unsigned threads_down, unsigned threads_deep, unsigned shared_bytes, Handle,
                      void** arguments, void** extra) {
  Work work = launching({function,
                         {across, down, deep},
                         {threads, threads_down, threads_deep},
                         shared_bytes,
                         arguments,
                         extra});
  return work ? enqueue(std::move(work)) : kInvalidValue;
}

Result cuStreamCreate(Handle* stream, unsigned) {
  return give<Handle>(stream, &card.queue);
}
Result cuStreamDestroy_v2(Handle) {
  const Result result = drain();
  if (setting("COUNT_CALLS", 0) != 0) {
    (void)std::fprintf(stderr, "launches: %ld, uploads: %ld, idle waits: %ld\n", card.launches, card.uploads,
                       card.idle_waits);
  }
  return result;
}
Result cuStreamSynchronize(Handle) {
  return drain();
}

Result cuGraphCreate(Handle* graph, unsigned) {
  return give<Handle>(graph, new Graph);
}

Result cuGraphAddKernelNode(Handle* node, Handle graph, const Handle* after, size_t count,
                            const KernelNode* launch) {
  return add_node(node, graph, after, count, launching(*launch));
}

Result cuGraphAddEventRecordNode(Handle* node, Handle graph, const Handle* after, size_t count,
                                 Handle event) {
  return add_node(node, graph, after, count, recording(*static_cast<SharedEvent*>(event)));
}

// A graph may be destroyed while it is still queued.
using SharedGraph = std::shared_ptr<const Graph>;

Result cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long) {
  return give<Handle>(executable, new SharedGraph(std::make_shared<Graph>(*static_cast<Graph*>(graph))));
}

Result cuGraphLaunch(Handle executable, Handle) {
  return enqueue([graph = *static_cast<SharedGraph*>(executable)] { run_graph(*graph); });
}

Result cuGraphDestroy(Handle graph) {
  return destroy<Graph>(graph);
}
Result cuGraphExecDestroy(Handle executable) {
  return destroy<SharedGraph>(executable);
}

Result cuEventCreate(Handle* event, unsigned) {
  return give<Handle>(event, new SharedEvent(std::make_shared<Event>()));
}
Result cuEventDestroy_v2(Handle event) {
  return destroy<SharedEvent>(event);
}
Result cuEventQuery(Handle event) {
  return (*static_cast<SharedEvent*>(event))->passed ? kSuccess : gpu::kNotReady;
}

Result cuEventRecord(Handle event, Handle) {
  return enqueue(recording(*static_cast<SharedEvent*>(event)));
}

Result cuEventSynchronize(Handle event) {
  return run_until([event] { return (*static_cast<SharedEvent*>(event))->passed; });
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
