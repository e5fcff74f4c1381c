#include "app/open_device.h"

#include "app/tuning_store.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "doctor/start_repaired.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/cuda_device.h"
#include "engine/cuda/kernel_image.h"
#include "engine/cuda/self_check.h"
#include "job/site_file.h"

namespace covey {
namespace {

constexpr const char* kOrUseCpu = "; or use --device cpu";

// A site cannot change the job, and tf32 is only a faster way to nearly the same numbers.
std::string precision_here(const Job& job, bool has_tensor_cores) {
  if (job.role != JobRole::Site || job.precision != "tf32" || has_tensor_cores) return job.precision;
  log::note("the job's precision, tf32, needs a GPU with tensor cores, so this site trains in fp32");
  return "fp32";
}

OpenDevice open_cpu(const Job& job) {
  const std::string wanted = precision_here(job, false);
  if (wanted == "tf32") {
    throw bad_input("precision: tf32 needs a GPU with tensor cores, and this run is on the CPU",
                    "set precision to auto or fp32");
  }
  const Precision precision = precision_named(wanted, Precision::Fp32);
  if (precision == Precision::Bf16) {
    log::note("on the CPU, bf16 rounds as a GPU would, and is slower than fp32");
  }
  return {nullptr, cpu::open_device(precision, cpu::chosen_simd(), chosen_switches()), name_of(precision)};
}

std::vector<gpu::GpuInfo> candidates(const gpu::Driver& driver, const std::vector<std::string>& listed) {
  std::vector<gpu::GpuInfo> gpus = gpu::select_gpus(gpu::with_nvml(gpu::list_gpus(driver)), listed);
  if (gpus.empty()) {
    throw bad_input("the NVIDIA driver lists no GPU", std::string("check nvidia-smi") + kOrUseCpu);
  }
  const auto is_too_old = [](const gpu::GpuInfo& gpu) { return gpu.capability < cuda::kOldestCapability; };
  if (listed.empty() && !std::ranges::all_of(gpus, is_too_old)) std::erase_if(gpus, is_too_old);
  std::ranges::sort(gpus, {}, &gpu::GpuInfo::index);
  return gpus;
}

OpenDevice open_gpu(std::vector<gpu::GpuInfo> gpus, const Job& job, Share share) {
  const size_t choices = gpus.size();
  // Without NVML, asking a GPU for its free memory takes some of it.
  if (gpus.front().nvml_device == nullptr) gpus.resize(1);
  if (share.count > 1 && gpus.front().is_exclusive) {
    throw bad_input(fmt::format("{} ranks would share GPU {}, whose compute mode allows one process",
                                share.count, gpus.front().index),
                    "start one rank for each GPU");
  }
  auto lease = std::make_unique<EngineLease>(std::move(gpus), job.name, share);
  const gpu::GpuInfo gpu = lease->gpu();
  if (choices > 1) {
    log::note(fmt::format("using GPU {} of {}{}", gpu.index, choices,
                          gpu::parse_gpu_list(job.gpus).empty()
                              ? "; --gpus chooses another, or splits a run over several"
                              : ""));
  }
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
  const Precision precision = precision_named(precision_here(job, has_tensor_cores),
                                              has_tensor_cores ? Precision::Tf32 : Precision::Fp32);
  if (precision != Precision::Fp32 && !has_tensor_cores) {
    throw Misfit(bad_input(fmt::format("precision: {}, and {} needs 8.0 or later", card, job.precision),
                           "set precision to auto or fp32"),
                 "its GPU is too old for precision: " + job.precision);
  }
  const Stopwatch watch;
  auto device = open_checked(*gpu::probe_driver().driver, gpu, precision);
  lease->limit(*device);
  load_tuning(*device);
  log::note(fmt::format("the GPU's kernels match the CPU's (checked in {:.0f} ms)", watch.seconds() * 1e3));
  return {std::move(lease), std::move(device), name_of(precision)};
}

std::shared_ptr<Engine> engine_that_fits(const OpenDevice& opened, const Graph& graph, const Dataset& dataset,
                                         const std::vector<EngineOptions>& runs) {
  while (true) {
    try {
      return std::make_shared<Engine>(*opened.device, graph, dataset, runs);
    } catch (const gpu::OutOfMemory& refusal) {
      if (!opened.gpu()->take_less_than(refusal)) throw;
      log::note(fmt::format("the driver would not give {}, so this tries again with less",
                            format_bytes(static_cast<double>(refusal.bytes))));
    }
  }
}

}  // namespace

Switches chosen_switches() {
  return Switches().apply(value_of(own_environment(), "COVEY_KERNELS"), cuda::switchable_kernels());
}

std::string OpenDevice::kernels(const Plan& plan) const {
  std::vector<std::string> parts;
  if (gpu() != nullptr) {
    const std::string tuning = tuning_in_use(*gpu());
    parts = {"build " + cuda::kernel_build(),
             tuning.empty() ? "untuned" : fmt::format("tuning {:016x}", checksum_of(tuning))};
  } else if (cpu::trains_by_winograd(plan)) {
    parts = {"winograd"};
  }
  if (const std::string switches = chosen_switches().text(); !switches.empty())
    parts.push_back("COVEY_KERNELS=" + switches);
  return join(parts);
}

std::unique_ptr<cuda::CudaDevice> open_checked(const gpu::Driver& driver, const gpu::GpuInfo& gpu,
                                               Precision precision) {
  auto device =
      std::make_unique<cuda::CudaDevice>(driver, gpu, cuda::kernel_image(), precision, chosen_switches());
  cuda::check_kernels(*device);
  return device;
}

std::shared_ptr<Engine> OpenDevice::make_engine(const Graph& graph, const Dataset& dataset,
                                                const std::vector<EngineOptions>& runs) const {
  std::shared_ptr<Engine> engine;
  try {
    engine = engine_that_fits(*this, graph, dataset, runs);
  } catch (const Error&) {
    if (!lease || !lease->wait_for_whole_gpu()) throw;
    engine = engine_that_fits(*this, graph, dataset, runs);
  }
  if (lease) lease->shrink();
  return engine;
}

OpenDevice open_one_of(std::vector<gpu::GpuInfo> gpus, const Job& job, Share share) {
  return gpus.empty() ? open_cpu(job) : open_gpu(std::move(gpus), job, share);
}

std::vector<gpu::GpuInfo> usable_gpus(const std::string& wanted, const Job& job) {
  const std::vector<std::string> listed = gpu::parse_gpu_list(job.gpus);
  if (wanted == "cpu") return {};
  const gpu::DriverProbe& probe = gpu::probe_driver();
  if (probe.driver != nullptr) return candidates(*probe.driver, listed);
  if (wanted == "cuda" || !listed.empty()) {
    throw doctor::with_finding(
        bad_input(fmt::format("{}: {}", wanted == "cuda" ? "--device cuda" : "gpus", probe.problem),
                  probe.hint),
        kOrUseCpu);
  }
  const gpu::Absence absence = gpu::explain_absence();
  if (absence.is_fault) throw doctor::with_finding(bad_input(absence.cause, absence.hint), kOrUseCpu);
  log::note(absence.cause + ", so this runs on the CPU");
  return {};
}

}  // namespace covey
