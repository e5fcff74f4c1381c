#include "app/data_shares.h"
#include "app/executors.h"
#include "app/load_job.h"
#include "app/own_algorithm.h"
#include "app/simulate_group.h"
#include "base/log.h"
#include "base/units.h"
#include "job/trainer_env.h"

namespace covey {
namespace {

void announce_workers(const Job& job, const workers::GpuChoice& gpus, int cohort, int parallel) {
  const TrainerSpec& trainer = job.trainer.value();
  const std::string memory = trainer.gpu_memory ? format_bytes(*trainer.gpu_memory) + " a client"
                                                : "by the memory that a first task takes";
  log::note(fmt::format(
      "{}: {} of `{}`; {} a round; --parallel {}{}", job.name, format_count(job.clients.count, "client"),
      program_of(job), cohort, parallel,
      gpus.request
          ? fmt::format("; sharing {}, {}", format_count(std::ssize(gpus.monitor.gpus()), "GPU"), memory)
          : ""));
}

// A run folder of an earlier version may hold the only copy.
void warn_of_lost_values(const Job& job, const RunFolder& folder) {
  if (std::error_code absent; !std::filesystem::equivalent(job.file, folder.job(), absent)) return;
  const Document stored = read_document(job.file);
  if (without_env_values(stored).to_yaml() == stored.to_yaml()) return;
  log::warning(
      fmt::format("{} will no longer hold the values of trainer.env; to resume again, export them or use the "
                  "original job",
                  job.file.string()));
}

std::unique_ptr<ProgramExecutor> start_programs(Run& run, workers::GpuChoice gpus, int parallel) {
  const Job& job = run.job();
  auto executor = std::make_unique<ProgramExecutor>(
      job, std::move(gpus), workers::ClientFolders(run.folder().clients(), job.clients, false), parallel);
  ModelState model = executor->trainer.starting_model();
  RunSetup setup = program_setup(job, model.weights);
  setup.device = "workers";
  setup.parallel = parallel;
  model = run.restore({std::move(setup), std::move(model)});
  const RunStart& start = run.start();
  executor->trainer.set_model(std::move(model), start.progress.round,
                              !start.earlier || !start.changed_settings.empty());
  run.set_trainer(executor->trainer);
  return executor;
}

}  // namespace

void simulate_programs(Run& run, const std::string& device, std::optional<int> parallel,
                       const RunObserver& observer) {
  open_data_of_program(run.job());
  open_own_algorithm(run.job());
  const Job& job = run.job();
  refuse_swarm_script(job.scripts_own_loop(), job.file);
  const int cohort = cohort_size(job, job.clients.count);
  workers::GpuChoice gpus = workers::choose_gpus(job, device);
  const int at_once = parallel.value_or(workers::default_parallel(gpus, cohort));
  // The program gives the starting weights, and its log is in the folder.
  std::unique_ptr<ProgramExecutor> executor;
  run.claim([&] {
    announce_workers(job, gpus, cohort, at_once);
    executor = start_programs(run, std::move(gpus), at_once);
  });
  warn_of_lost_values(job, run.folder());
  run.note_resumption();
  train_runs(std::array{&run}, 0, observer);
  if (!run.result().error) executor->trainer.dismiss();
}

}  // namespace covey
