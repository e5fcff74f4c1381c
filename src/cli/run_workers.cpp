#include "cli/run_workers.h"

#include "app/beginning.h"
#include "app/load_job.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/progress.h"
#include "job/trainer_env.h"
#include "record/resume.h"
#include "record/round_loop.h"
#include "workers/worker_trainer.h"

namespace covey {
namespace {

void announce_workers(const Job& job, const workers::GpuChoice& gpus, int cohort, int parallel) {
  const TrainerSpec& trainer = job.trainer.value();
  const std::string memory = trainer.gpu_memory ? format_bytes(*trainer.gpu_memory) + " a client"
                                                : "by the memory that a first task takes";
  log::note(fmt::format(
      "{}: {} of `{}`; {} a round; --parallel {}{}", job.name, format_count(job.clients.count, "client"),
      trainer.app.empty() ? join(trainer.command, " ") : trainer.app, cohort, parallel,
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

Beginning begin_with_workers(PlannedRun& run, workers::WorkerTrainer& trainer, CheckpointStore& store,
                             const RunOptions& options, int parallel) {
  const Job& job = run.variant.job;
  Beginning beginning;
  beginning.model = trainer.starting_model();
  // A function's weights may differ from call to call, and they matter only before round 1.
  const Tensors none;
  beginning.start.setup =
      describe_setup(job, 0, job.model.init.function.empty() ? beginning.model.weights : none);
  beginning.start.setup.device = "workers";
  beginning.start.setup.parallel = parallel;
  if (options.resume) resume(job, run.folder, store, options.out.has_value(), beginning);
  trainer.set_model(std::exchange(beginning.model, {}), beginning.start.progress.round,
                    !beginning.start.earlier || !beginning.changed_settings.empty());
  prepare_server(job, trainer, beginning.start);
  return beginning;
}

}  // namespace

void run_with_workers(PlannedRun& run, const std::string& device, const RunOptions& options) {
  const Job& job = run.variant.job;
  refuse_swarm_script(job.scripts_own_loop(), job.file);
  const int cohort = cohort_size(job, job.clients.count);
  workers::GpuChoice gpus = workers::choose_gpus(job, device);
  const int parallel = options.parallel.value_or(workers::default_parallel(gpus, cohort));
  catch_stop_signals();
  run.folder.claim();
  announce_workers(job, gpus, cohort, parallel);
  workers::ClientFolders folders(run.folder.clients(), job.clients, false);
  CheckpointStore store(run.folder);
  std::optional<workers::WorkerTrainer> trainer;
  Beginning beginning;
  try {
    beginning =
        begin_with_workers(run, trainer.emplace(job, folders, gpus, parallel), store, options, parallel);
  } catch (const Error& error) {
    trainer.reset();
    end_before_first_round(job, run.folder, error);
    throw;
  }
  if (!beginning.changed_settings.empty()) keep_earlier_job(run.folder, beginning);
  warn_of_lost_values(job, run.folder);
  if (beginning.start.resumed_from) {
    log::note(fmt::format("resuming from round {}", *beginning.start.resumed_from));
  }

  RecordedRun recorded(job, *trainer, run.folder, store, beginning.start);
  Progress progress(job, run.variant.label, 0, [&] { return recorded.summary(); });
  run_rounds(std::array{&recorded},
             [&](size_t /*index*/, const RoundRecord& record) { progress.after_round(record, true); });
  run.error = recorded.error();
  if (run.error) return;
  run.summary = recorded.summary();
  trainer->dismiss();
}

}  // namespace covey
