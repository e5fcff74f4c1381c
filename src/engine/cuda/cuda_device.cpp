#include "engine/cuda/cuda_device.h"

#include <algorithm>

#include "base/units.h"
#include "engine/cuda/cuda_executor.h"

namespace covey::cuda {
namespace {

// Clients are a grid's y or z, which end at 65,535.
constexpr int kMostSlots = 32768;

}  // namespace

CudaDevice::CudaDevice(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const void* kernel_image,
                       bool tensor_cores)
    : stream_(driver, gpu),
      meter_(stream_),
      launcher_(stream_, kernel_image),
      tuning_{tensor_cores, gpu.multiprocessors} {}

int64_t CudaDevice::free_bytes() {
  // The driver rounds each block up to 2 MiB, and needs room for graphs and for kernels that it loads late.
  const int64_t free = stream_.free_bytes();
  const int64_t margin = stream_.gpu().shares_host_memory ? free / 4 : std::min(free / 4, 256 * kMiB);
  return free - margin;
}

int CudaDevice::most_parallel(int cohort) const {
  return std::min(cohort, kMostSlots);
}

Concurrency CudaDevice::training_concurrency(int parallel, int cohort, int64_t /*bytes_per_slot*/) const {
  const int slots = std::min(parallel, most_parallel(cohort));
  return {slots, slots, 1};
}

Concurrency CudaDevice::evaluation_concurrency(int /*parallel*/, int batches, int64_t bytes_per_lane) const {
  const auto slots =
      static_cast<int>(std::clamp<int64_t>(evaluation_bytes() / bytes_per_lane, 1, std::min(batches, 128)));
  return {slots, slots, 1};
}

int64_t CudaDevice::evaluation_bytes() const {
  return std::min(stream_.gpu().total_bytes / 64, 256 * kMiB);
}

std::unique_ptr<Executor> CudaDevice::bind(const Plan& plan, const Frame& frame,
                                           const Concurrency& concurrency) {
  return std::make_unique<CudaExecutor>(stream_, meter_, launcher_, tuning_, plan, frame, concurrency.slots);
}

void CudaDevice::server_step(const ServerStep& step, int /*threads*/) {
  meter_.measure(launcher_.prepare_server_step(step));
}

DeviceUsage CudaDevice::usage() {
  return {"cuda", stream_.gpu().name, stream_.gpu().uuid, meter_.seconds(), stream_.peak_allocated_bytes()};
}

}  // namespace covey::cuda
