#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/beginning.h"
#include "cli/commands.h"
#include "cli/load_data.h"
#include "cli/load_job.h"
#include "cli/open_device.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "engine/native_trainer.h"
#include "model/builtins.h"

namespace covey {
namespace {

void announce(const Job& job, const Dataset& dataset, const Graph& graph, const RunStart& start, int cohort,
              int wave) {
  log::note(fmt::format("{}: {} ({}) on {}, {}", job.name, job.model.name,
                        format_count(graph.parameter_count(), "weight"), start.setup.device,
                        start.precision));
  log::note(fmt::format("{}{} with {}; {} a round{}; --parallel {}",
                        format_count(dataset.clients.count(), "client"),
                        dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)",
                        format_count(dataset.train.count(), "example"), cohort,
                        wave < cohort ? fmt::format(", in waves of {}", wave) : "", start.setup.parallel));
  if (start.resumed_from) log::note(fmt::format("resuming from round {}", *start.resumed_from));
}

EngineOptions engine_options(const Job& job, int cohort, std::optional<int> parallel) {
  return {.local = job.local,
          .cohort = cohort,
          .optimizer_states = optimizer_states(job.server),
          .evaluates = job.evaluate_every > 0,
          .parallel = parallel,
          .loss = job.model.loss,
          .wants_norms = job.privacy.has_value(),
          .wants_updates = job.server.is_robust()};
}

}  // namespace

void run_command(const JobOptions& job_options, const RunOptions& options) {
  Job job = load_job(job_options);
  if (!job.data.train && !job.data.synthetic) {
    throw bad_input(fmt::format("{}: data: there is nothing to train on", job.file.string()),
                    "add data.train");
  }
  RunFolder folder(options.out, job.name, options.resume);
  const OpenDevice opened = open_device(job_options.device, job);
  const Dataset dataset = load_data(job.data, job.seed, &job.resolved);
  const int cohort = cohort_size(job, dataset.clients.count());
  const Graph graph = build_builtin(job.model.name, dataset.shape, dataset.classes);

  Beginning beginning = begin(job, dataset, graph, opened);
  RunStart& start = beginning.start;
  CheckpointStore store(folder);
  if (options.resume) resume(job, folder, store, options.out.has_value(), beginning);

  NativeTrainer trainer(
      *opened.device, graph, dataset,
      engine_options(job, cohort, options.parallel ? options.parallel : beginning.earlier_parallel));
  start.setup.parallel = trainer.parallel();
  if (!options.parallel && trainer.parallel() < beginning.earlier_parallel) {
    throw bad_input(
        fmt::format("the run used --parallel {}, and the memory free now allows only {}",
                    *beginning.earlier_parallel, trainer.parallel()),
        fmt::format("free some memory, or pass --parallel {}, which changes the results by rounding",
                    trainer.parallel()));
  }
  prepare_server(job, trainer, start);
  trainer.model().restore(std::exchange(beginning.model, {}));

  catch_stop_signals();
  folder.claim();
  if (!beginning.changed_settings.empty()) keep_earlier_job(folder, beginning);
  announce(job, dataset, graph, start, cohort, trainer.wave_size());
  RecordedRun run(job, trainer, folder, store, start);
  Progress progress(job, dataset.classes, run);
  run.run([&](const RoundRecord& record) { progress.after_round(record); });
  print_result(run.summary(), folder.path());
}

}  // namespace covey
