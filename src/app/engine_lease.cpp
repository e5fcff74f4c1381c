#include "app/engine_lease.h"

#include <unistd.h>

#include "base/units.h"
#include "gpu/requests.h"

namespace covey {
namespace {

// For the context, the kernels and the graphs, which the engine does not count.
constexpr int64_t kDriverBytes = 1024 * kMiB;

}  // namespace

EngineLease::EngineLease(std::vector<gpu::GpuInfo> gpus, std::string label, Share share)
    : monitor_(std::move(gpus)), label_(std::move(label)), sharers_(share.count) {
  gpu::Request request = gpu::alone(gpu::request_among(monitor_.gpus(), "all", 1), monitor_);
  request.alone = false;
  lease_.emplace(monitor_, request, label_).add_root(getpid());
  lease_->acquire(true);
  if (share.count > 1) lease_->resize(lease_->claim().request.bytes / (share.count - share.index));
}

void EngineLease::limit(cuda::CudaDevice& device) {
  device_ = &device;
  const bool is_shared = sharers_ > 1 || lease_.value().room_at_last_try(gpu()).holders > 0;
  device.keep_free(is_shared ? std::max<int64_t>(0, monitor_.read(gpu(), INFINITY).free_bytes -
                                                        lease_->claim().request.bytes)
                             : 0);
}

bool EngineLease::wait_for_whole_gpu() {
  if (sharers_ > 1 || lease_.value().room_at_last_try(gpu()).holders == 0) return false;
  const gpu::Request request = gpu::alone({.groups = {{gpu().key()}}}, monitor_);
  lease_.emplace(monitor_, request, label_).add_root(getpid());
  lease_->acquire(true);
  limit(*device_);
  return true;
}

void EngineLease::shrink() {
  lease_.value().resize(
      std::min(lease_->claim().request.bytes, device_->usage().peak_memory_bytes + kDriverBytes));
}

}  // namespace covey
