#include "engine/cuda/cuda_device.h"

#include <algorithm>

#include "base/units.h"
#include "engine/cuda/cuda_executor.h"

namespace covey::cuda {

CudaDevice::CudaDevice(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const void* kernel_image,
                       Precision precision)
    : GpuSizing(gpu.total_bytes),
      stream_(driver, gpu),
      meter_(stream_),
      launcher_(stream_, kernel_image),
      tuning_{precision, gpu.multiprocessors} {}

int64_t CudaDevice::free_bytes() {
  // The driver rounds each block up to 2 MiB, and needs room for graphs and for kernels that it loads late.
  const int64_t free = std::max<int64_t>(0, stream_.free_bytes() - kept_bytes_);
  const int64_t margin = stream_.gpu().shares_host_memory ? free / 4 : std::min(free / 4, 256 * kMiB);
  return free - margin;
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
