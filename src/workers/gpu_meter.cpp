#include "workers/gpu_meter.h"

#include <algorithm>

namespace covey::workers {

GpuMeter::GpuMeter(gpu::Monitor& monitor, const gpu::Request& choices) : monitor_(monitor) {
  for (const gpu::GpuInfo& gpu : monitor.gpus()) {
    if (choices.names(gpu.key())) cards_.push_back({&gpu, {"cuda", gpu.name, gpu.uuid}});
  }
}

void GpuMeter::measure(gpu::Lease& lease, double seconds, Placement& placement) {
  const std::vector<gpu::GpuInfo> gpus = lease.gpus();
  const std::vector<gpu::Use> uses = lease.measure(seconds);
  for (size_t index = 0; index < gpus.size(); ++index) {
    const auto& [is_present, bytes] = uses[index];
    // What one reading cannot tell, the task's record cannot either, unless the GPU was seen in use.
    if (is_present == true || (!is_present && placement.used_gpu == false)) placement.used_gpu = is_present;
    if (placement.peak_memory_bytes) {
      placement.peak_memory_bytes = bytes ? std::max(bytes, placement.peak_memory_bytes) : bytes;
    }
    Card& card =
        *std::ranges::find(cards_, gpus[index].uuid, [](const Card& other) { return other.gpu->uuid; });
    card.bytes[&lease] = bytes.value_or(0);
    int64_t total = 0;
    for (const auto& [holder, held] : card.bytes) total += held;
    card.usage.peak_memory_bytes = std::max(card.usage.peak_memory_bytes, total);
  }
}

void GpuMeter::forget(const gpu::Lease& lease) {
  for (Card& card : cards_) card.bytes.erase(&lease);
}

void GpuMeter::tick() {
  // A longer gap was spent on something else, such as a checkpoint.
  const double seconds = std::min(since_tick_.seconds(), 5 * kSampleSeconds);
  since_tick_.restart();
  for (Card& card : cards_) {
    if (!card.bytes.empty()) {
      card.usage.busy_seconds += seconds * monitor_.read(*card.gpu, kSampleSeconds).busy.value_or(0);
    }
  }
}

std::vector<DeviceUsage> GpuMeter::usage() const {
  std::vector<DeviceUsage> result(cards_.size());
  std::ranges::transform(cards_, result.begin(), &Card::usage);
  return result;
}

}  // namespace covey::workers
