#include "cli/open_device.h"

#include <cstdlib>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/cuda_device.h"
#include "engine/cuda/kernel_image.h"
#include "engine/cuda/self_check.h"

namespace covey {
namespace {

constexpr const char* kOrUseCpu = "; or use --device cpu";

OpenDevice open_cpu(const Job& job) {
  if (job.precision == "tf32") {
    throw bad_input("precision: tf32 needs a GPU with tensor cores, and this run is on the CPU",
                    "set precision to auto or fp32");
  }
  const Precision precision = precision_named(job.precision, Precision::Fp32);
  if (precision == Precision::Bf16) {
    log::note("on the CPU, bf16 rounds as a GPU would, and is slower than fp32");
  }
  return {cpu::open_device(precision), name_of(precision)};
}

// An empty list or -1 is the usual way to say that a program must not use a GPU.
bool gpus_hidden() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1");
}

// Why `auto` may take the CPU. Throws if there is a GPU that the user would expect to be used.
std::string reason_for_cpu(const gpu::DriverProbe& probe) {
  if (gpus_hidden()) return "CUDA_VISIBLE_DEVICES hides every GPU";
  const std::optional<Path> hardware = gpu::find_gpu_hardware();
  if (!hardware && probe.sees_no_gpu) return "no GPU was found";
  throw bad_input(
      hardware ? fmt::format("this machine has an NVIDIA GPU ({}), but {}", hardware->string(), probe.problem)
               : probe.problem,
      probe.hint + kOrUseCpu);
}

gpu::GpuInfo choose_gpu(const gpu::Driver& driver, const std::vector<std::string>& listed) {
  const std::vector<gpu::GpuInfo> gpus = gpu::select_gpus(gpu::list_gpus(driver), listed);
  if (gpus.empty()) {
    throw bad_input("the NVIDIA driver lists no GPU", std::string("check nvidia-smi") + kOrUseCpu);
  }
  if (gpus.size() > 1 && !listed.empty()) {
    throw bad_input("gpus: training on several GPUs is not built yet in this version of Covey",
                    "name one GPU");
  }
  if (gpus.size() > 1) {
    log::note(fmt::format("using the first of {} GPUs; choose another with --gpus", gpus.size()));
  }
  return gpus.front();
}

OpenDevice open_gpu(const gpu::Driver& driver, const gpu::GpuInfo& gpu, const Job& job) {
  const std::string card =
      fmt::format("{} has compute capability {}.{}", gpu.name, gpu.capability / 10, gpu.capability % 10);
  if (cuda::kernel_image() == nullptr) {
    throw bad_input(fmt::format("this build of Covey is CPU-only, so it cannot use the {}", gpu.name),
                    std::string("build it with nvcc, as docs/building.md describes") + kOrUseCpu);
  }
  if (gpu.capability < cuda::kOldestCapability) {
    throw bad_input(card + ", and Covey needs 7.0 (V100) or later",
                    std::string("choose another GPU with --gpus") + kOrUseCpu);
  }
  const bool has_tensor_cores = gpu.capability >= cuda::kTensorCoreCapability;
  const Precision precision =
      precision_named(job.precision, has_tensor_cores ? Precision::Tf32 : Precision::Fp32);
  if (precision != Precision::Fp32 && !has_tensor_cores) {
    throw bad_input(fmt::format("precision: {}, and {} needs 8.0 or later", card, job.precision),
                    "set precision to auto or fp32");
  }
  auto device = std::make_unique<cuda::CudaDevice>(driver, gpu, cuda::kernel_image(), precision);
  const Stopwatch watch;
  cuda::check_kernels(*device, [](Precision wanted) { return cpu::open_device(wanted); });
  log::note(fmt::format("the GPU's kernels match the CPU's (checked in {:.0f} ms)", watch.seconds() * 1e3));
  return {std::move(device), name_of(precision)};
}

}  // namespace

OpenDevice open_device(const std::string& wanted, const Job& job) {
  const std::vector<std::string> listed = gpu::parse_gpu_list(job.gpus);
  if (wanted == "cpu") return open_cpu(job);
  const gpu::DriverProbe& probe = gpu::probe_driver();
  if (probe.driver != nullptr) return open_gpu(*probe.driver, choose_gpu(*probe.driver, listed), job);
  if (wanted == "cuda" || !listed.empty()) {
    throw bad_input(fmt::format("{}: {}", wanted == "cuda" ? "--device cuda" : "gpus", probe.problem),
                    probe.hint + kOrUseCpu);
  }
  log::note(reason_for_cpu(probe) + ", so this runs on the CPU");
  return open_cpu(job);
}

}  // namespace covey
