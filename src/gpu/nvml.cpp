#include "gpu/nvml.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <utility>

#include "base/log.h"
#include "base/machine.h"

namespace covey::gpu::nvml {
namespace {

constexpr int kNotSupported = 3;
constexpr int kInsufficientSize = 7;
constexpr int kMissingCall = 13;
constexpr int kExclusiveProcess = 3;
constexpr uint64_t kNotAvailable = UINT64_MAX;

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct OldProcess {
  unsigned pid;
  uint64_t bytes;
};

struct Process : OldProcess {
  unsigned instances[2];
};

// Any call may be missing, as on a Jetson or under an old driver.
template <class... Arguments>
int call(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kMissingCall;
}

// Tries a call's second version, and then its first.
template <class... Arguments>
int call_either(const std::string& name, Arguments... arguments) {
  const int result = call((name + "_v2").c_str(), arguments...);
  return result == kMissingCall ? call(name.c_str(), arguments...) : result;
}

std::string text_of(const char* name, Handle device, const std::string& fallback) {
  std::array<char, 128> text{};
  return call(name, device, text.data(), unsigned{text.size() - 1}) == 0 ? text.data() : fallback;
}

void add_gpu(std::vector<GpuInfo>& gpus, Handle device, const std::string& number) {
  GpuInfo gpu{.index = static_cast<int>(gpus.size()),
              .name = text_of("nvmlDeviceGetName", device, "NVIDIA GPU"),
              .uuid = text_of("nvmlDeviceGetUUID", device, "GPU-" + number),
              .number = number,
              .nvml_device = device};
  Memory memory{};
  const int result = call("nvmlDeviceGetMemoryInfo", device, &memory);
  gpu.shares_host_memory = result == kNotSupported;
  gpu.total_bytes = gpu.shares_host_memory ? total_memory_bytes() : static_cast<int64_t>(memory.total);
  if (gpu.total_bytes == 0) {
    log::warning(
        fmt::format("GPU {} does not tell its memory (NVML error {}), so it is not used", number, result));
  }
  int major = 0;
  int minor = 0;
  if (call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor) == 0) {
    gpu.capability = 10 * major + minor;
  }
  int mode = 0;
  gpu.is_exclusive = call("nvmlDeviceGetComputeMode", device, &mode) == 0 && mode == kExclusiveProcess;
  gpus.push_back(gpu);
}

// False if the card is not in MIG mode.
bool add_instances(std::vector<GpuInfo>& gpus, Handle device, unsigned index) {
  unsigned mode = 0;
  unsigned pending = 0;
  unsigned places = 0;
  if (call("nvmlDeviceGetMigMode", device, &mode, &pending) != 0 || mode == 0) return false;
  call("nvmlDeviceGetMaxMigDeviceCount", device, &places);
  for (unsigned place = 0; place < places; ++place) {
    Handle instance = nullptr;
    if (call("nvmlDeviceGetMigDeviceHandleByIndex", device, place, &instance) != 0) continue;
    add_gpu(gpus, instance, fmt::format("{}:{}", index, place));
  }
  return true;
}

template <class Entry>
std::optional<std::vector<ProcessUse>> processes_by(const char* name, Handle device) {
  std::vector<Entry> entries(64);
  auto count = static_cast<unsigned>(entries.size());
  int result = call(name, device, &count, entries.data());
  if (result == kInsufficientSize) {
    entries.resize(count *= 2);
    result = call(name, device, &count, entries.data());
  }
  if (result != 0) return std::nullopt;
  entries.resize(count);
  std::vector<ProcessUse> processes;
  processes.reserve(count);
  for (const Entry& entry : entries) {
    // Some drivers give 0 inside a container. No process on a GPU holds that little.
    const bool known = entry.bytes != kNotAvailable && entry.bytes != 0;
    processes.push_back(
        {static_cast<int>(entry.pid), known ? std::optional<int64_t>(entry.bytes) : std::nullopt});
  }
  return processes;
}

std::optional<std::vector<ProcessUse>> processes_on(Handle device) {
  // The second version's entries have had one size in every driver.
  auto processes = processes_by<Process>("nvmlDeviceGetComputeRunningProcesses_v2", device);
  if (!processes) processes = processes_by<Process>("nvmlDeviceGetComputeRunningProcesses_v3", device);
  return processes ? processes : processes_by<OldProcess>("nvmlDeviceGetComputeRunningProcesses", device);
}

}  // namespace

std::vector<GpuInfo> list_gpus() {
  static const bool started = call_either("nvmlInit") == 0;
  unsigned count = 0;
  if (!started || call_either("nvmlDeviceGetCount", &count) != 0) return {};
  std::vector<GpuInfo> gpus;
  for (unsigned index = 0; index < count; ++index) {
    Handle device = nullptr;
    // CUDA does not count a GPU that this process may not use, either.
    if (call_either("nvmlDeviceGetHandleByIndex", index, &device) != 0) continue;
    if (!add_instances(gpus, device, index)) add_gpu(gpus, device, std::to_string(index));
  }
  return gpus;
}

Reading read(const GpuInfo& gpu) {
  // Memory that changes hands between the calls must not be both free and a holder's. So the processes are
  // read on both sides of the memory, until the two agree.
  Reading reading{.processes = processes_on(gpu.nvml_device)};
  for (int tries = 0; tries < 8; ++tries) {
    Memory memory{};
    if (call("nvmlDeviceGetMemoryInfo", gpu.nvml_device, &memory) == 0) {
      reading.free_bytes = static_cast<int64_t>(memory.free);
    }
    const auto before = std::exchange(reading.processes, processes_on(gpu.nvml_device));
    if (before == reading.processes) break;
  }
  std::array<unsigned, 2> percent{};  // of kernels, and of memory traffic
  if (call("nvmlDeviceGetUtilizationRates", gpu.nvml_device, percent.data()) == 0) {
    reading.busy = percent[0] / 100.0;
  }
  return reading;
}

}  // namespace covey::gpu::nvml
