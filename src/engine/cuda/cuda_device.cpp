#include "engine/cuda/cuda_device.h"

#include <algorithm>

#include "base/units.h"
#include "engine/cuda/cuda_executor.h"

namespace covey::cuda {

CudaDevice::CudaDevice(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const void* kernel_image,
                       Precision precision, const Switches& switches)
    : GpuSizing(gpu.total_bytes),
      stream_(driver, gpu),
      transfers_(stream_),
      meter_(stream_),
      launcher_(stream_, kernel_image),
      target_{precision, gpu.multiprocessors, gpu.capability >= kTensorCoreCapability,
              std::bind_front(&Launcher::resident_blocks, &launcher_), switches},
      partials_(stream_.allocate(target_.partial_units() * kPartialUnitFloats * kFloatBytes)),
      tickets_(stream_.allocate(target_.partial_units() * int64_t{sizeof(uint32_t)})) {
  stream_.zero(tickets_.get(), target_.partial_units() * int64_t{sizeof(uint32_t)});
  target_.partials = data_of<float>(partials_);
  target_.tickets = data_of<uint32_t>(tickets_);
}

bool CudaDevice::take_less_than(const gpu::OutOfMemory& refusal) {
  if (most_bytes_ <= stream_.allocated_bytes()) return false;
  most_bytes_ = std::min(most_bytes_, refusal.bytes) / 4 * 3;
  stream_.forget_peak();
  return true;
}

int64_t CudaDevice::free_bytes() {
  // The driver rounds each block up to 2 MiB, and needs room for graphs and for kernels that it loads late.
  const int64_t free = std::max<int64_t>(0, stream_.free_bytes() - kept_bytes_);
  const int64_t margin = stream_.gpu().shares_host_memory ? free / 4 : std::min(free / 4, 256 * kMiB);
  return std::clamp<int64_t>(most_bytes_ - stream_.allocated_bytes(), 0, free - margin);
}

std::unique_ptr<Executor> CudaDevice::bind(const Plan& plan, const Frame& frame,
                                           const Concurrency& concurrency) {
  for (const Program* program : {&plan.step.instructions, &plan.combine}) {
    for (const Instruction& instruction : *program) {
      const auto* product = std::get_if<MatMul>(&instruction);
      if (product == nullptr) continue;
      const auto tuned =
          target_.tuning.find(signature_of(*product, {frame, 1, plan.client_rows}, target_.precision));
      if (tuned != target_.tuning.end()) tuning_in_use_.insert(*tuned);
    }
  }
  if (inspector_)
    return std::make_unique<StepwiseExecutor>(inspector_, target_, plan, frame, concurrency.slots);
  return std::make_unique<CudaExecutor>(stream_, meter_, launcher_, target_, plan, frame, concurrency.slots);
}

void CudaDevice::server_step(const ServerStep& step, int /*threads*/) {
  const Launch launch = plan_server_step(step, target_);
  if (log_ != nullptr) return log_->add(step, launcher_.time_each({launch}).front());
  meter_.measure([&, call = launcher_.call_of(launch)] { stream_.launch(call); });
}

DeviceUsage CudaDevice::usage() {
  return {"cuda", stream_.gpu().name, stream_.gpu().uuid, meter_.seconds(), stream_.peak_allocated_bytes()};
}

void CudaDevice::log_work(WorkLog& log) {
  log_ = &log;
  inspect_with([this](const StageRun& run) { log_launches(run, launcher_.time_each(run.launches), *log_); });
}

}  // namespace covey::cuda
