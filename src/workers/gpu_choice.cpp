#include "workers/gpu_choice.h"

#include "base/error.h"
#include "base/log.h"
#include "doctor/start_repaired.h"

namespace covey::workers {
namespace {

GpuChoice without_inventory(const Job& job, const std::string& device) {
  const TrainerSpec& trainer = job.trainer.value();
  const gpu::Absence absence = gpu::explain_absence();
  const bool container_names_gpus =
      trainer.container && trainer.container->gpus != "all" && !gpu::gpus_are_hidden();
  if (absence.is_fault || container_names_gpus) {
    log::warning(
        fmt::format("{}, so the workers are neither queued by memory nor checked for their use of a GPU; {}",
                    absence.cause, absence.hint));
    return {.is_left_to_program = true};
  }
  const char* demand = device == "cuda"          ? "--device cuda"
                       : trainer.gpus_per_client ? "trainer.gpus_per_client"
                       : job.gpus != "all"       ? "gpus"
                                                 : nullptr;
  if (demand != nullptr) {
    throw doctor::with_finding(bad_input(fmt::format("{}: {}", demand, absence.cause), absence.hint),
                               "; or use --device cpu");
  }
  log::note(absence.cause + ", so this runs on the CPU");
  return {};
}

}  // namespace

GpuChoice choose_gpus(const Job& job, const std::string& device) {
  const TrainerSpec& trainer = job.trainer.value();
  const std::vector<std::string> listed = gpu::parse_gpu_list(job.gpus);
  if (device == "cuda" && trainer.gpus_per_client == 0) {
    throw bad_input("--device cuda: trainer.gpus_per_client is 0", "remove one of the two");
  }
  if (device == "cpu" || trainer.gpus_per_client == 0) return {};
  const std::vector<gpu::GpuInfo> visible = gpu::find_gpus();
  if (visible.empty()) return without_inventory(job, device);
  const std::vector<gpu::GpuInfo> allowed = gpu::select_gpus(visible, listed);
  const std::string list =
      trainer.container && trainer.container->gpus != "all" ? trainer.container->gpus : job.gpus;
  GpuChoice choice{gpu::Monitor(gpu::select_gpus(allowed, gpu::parse_gpu_list(list)))};
  choice.request = gpu::sized(gpu::request_among(allowed, list, trainer.gpus_per_client),
                              trainer.gpu_memory.value_or(1), choice.monitor, "trainer.gpu_memory");
  return choice;
}

std::string lease_label(const Job& job, int client) {
  return fmt::format("{}: {}", job.name, job.clients.name(client));
}

}  // namespace covey::workers
