#include "gpu/monitor.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/machine.h"
#include "base/text.h"

namespace covey::gpu {
namespace {

std::vector<GpuInfo> from_cuda() {
  const Driver* driver = probe_driver().driver;
  return driver != nullptr ? list_gpus(*driver) : std::vector<GpuInfo>();
}

// CUDA numbers the fastest first, which is PCI order only among equals.
bool numbers_agree(const std::vector<GpuInfo>& gpus) {
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  return (order != nullptr && std::string_view(order) == "PCI_BUS_ID") ||
         std::ranges::count(gpus, gpus.front().name, &GpuInfo::name) == std::ssize(gpus);
}

// Null if the entry names none, or several. A number is read up to its first other letter.
const GpuInfo* named_by(const std::string& entry, const std::vector<GpuInfo>& gpus) {
  if (is_uuid(entry)) {
    const auto matches = [&](const GpuInfo& gpu) { return gpu.uuid.starts_with(entry); };
    return std::ranges::count_if(gpus, matches) == 1 ? &*std::ranges::find_if(gpus, matches) : nullptr;
  }
  int64_t remaining = parse_integer(entry.substr(0, entry.find_first_not_of("0123456789"))).value_or(-1);
  // A MIG card has one number, which stands for its first instance.
  std::string last_card;
  for (const GpuInfo& gpu : gpus) {
    const std::string card = gpu.number.substr(0, gpu.number.find(':'));
    if (std::exchange(last_card, card) != card && remaining-- == 0) return &gpu;
  }
  return nullptr;
}

}  // namespace

std::vector<GpuInfo> visible_among(const std::vector<GpuInfo>& gpus, const std::string& variable) {
  std::vector<GpuInfo> visible;
  std::optional<bool> by_uuid;
  for (std::string entry : split(variable, ',')) {
    std::erase(entry, ' ');
    const GpuInfo* gpu = named_by(entry, gpus);
    // The list ends at a bad entry, or one of the other kind. A repeat empties it.
    if (gpu == nullptr || by_uuid.value_or(is_uuid(entry)) != is_uuid(entry)) break;
    if (std::ranges::count(visible, gpu->uuid, &GpuInfo::uuid) > 0) return {};
    by_uuid = is_uuid(entry);
    visible.push_back(*gpu);
    visible.back().index = static_cast<int>(visible.size()) - 1;
  }
  return visible;
}

std::vector<GpuInfo> with_nvml(std::vector<GpuInfo> gpus) {
  const std::vector<GpuInfo> managed = nvml::list_gpus();
  for (GpuInfo& gpu : gpus) {
    const auto same = std::ranges::find(managed, gpu.key(), &GpuInfo::key);
    if (same == managed.end()) continue;
    gpu.uuid = same->uuid;
    gpu.number = same->number;
    gpu.total_bytes = same->total_bytes;
    gpu.nvml_device = same->nvml_device;
    gpu.is_exclusive = same->is_exclusive;
  }
  return gpus;
}

std::vector<GpuInfo> find_gpus() {
  if (gpus_are_hidden()) return {};
  std::vector<GpuInfo> gpus = nvml::list_gpus();
  if (gpus.empty()) return from_cuda();
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (variable == nullptr) return gpus;
  if (!is_uuid(variable) && !numbers_agree(gpus) && probe_driver().driver != nullptr) {
    return with_nvml(from_cuda());
  }
  return visible_among(gpus, variable);
}

const GpuInfo* Monitor::find(const std::string& key) const {
  const auto found = std::ranges::find(gpus_, key, &GpuInfo::key);
  return found != gpus_.end() ? &*found : nullptr;
}

int64_t Monitor::free_bytes_by_cuda(const GpuInfo& gpu, std::shared_ptr<void>& context) {
  const Driver& driver = *probe_driver().driver;
  if (!context) {
    Handle handle = nullptr;
    // A card too full for a context has no room for work either.
    if (driver.cuDevicePrimaryCtxRetain(&handle, gpu.device) != kSuccess) return 0;
    context.reset(handle,
                  [&driver, device = gpu.device](void*) { driver.cuDevicePrimaryCtxRelease_v2(device); });
  }
  size_t free = 0;
  size_t total = 0;
  driver.cuCtxSetCurrent(context.get());
  return driver.cuMemGetInfo_v2(&free, &total) == kSuccess ? static_cast<int64_t>(free) : 0;
}

const Reading& Monitor::read(const GpuInfo& gpu, double seconds) {
  const auto [entry, is_new] = known_.try_emplace(gpu.key());
  Known& known = entry->second;
  if (!is_new && known.age.seconds() < seconds) return known.reading;
  if (gpu.nvml_device != nullptr) known.reading = nvml::read(gpu);
  if (gpu.shares_host_memory) {
    // CUDA's own figure counts the page cache as used. An empty list of processes says nothing there.
    known.reading.free_bytes = std::min(available_memory_bytes(), gpu.total_bytes);
    known.reading.processes.reset();
  } else if (gpu.nvml_device == nullptr) {
    known.reading.free_bytes = free_bytes_by_cuda(gpu, known.context);
  }
  known.age.restart();
  return known.reading;
}

}  // namespace covey::gpu
