#include <algorithm>
#include <cmath>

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

void require_trainable(const Job& job, const Graph& graph) {
  if (graph.parameter_count() > 0) return;
  throw bad_input(fmt::format("{} has no weights to train", printable(job.model.name)),
                  "set requires_grad on some parameter that the output depends on");
}

void warn_of_skipped_batches(const Job& job, const Graph& graph, const Clients& clients) {
  if (graph.least_batch() == 1 || std::min(job.local.batch, clients.largest_size()) == 1) return;
  int affected = 0;
  for (int client = 0; client < clients.count(); ++client) {
    affected += clients.size(client) % job.local.batch == 1 ? 1 : 0;
  }
  if (affected == 0) return;
  log::warning(
      fmt::format("for {}, an epoch's last batch has one example; it is skipped, as a BatchNorm would have "
                  "one value for each channel",
                  format_count(affected, "client")));
}

// A private round draws a varying number of clients, which should seldom need a second wave.
EngineOptions engine_options(const Job& job, int cohort, int clients, std::optional<int> parallel) {
  return {.local = job.local,
          .cohort = job.privacy ? static_cast<int>(std::min<double>(clients, cohort + 3 * std::sqrt(cohort)))
                                : cohort,
          .optimizer_states = optimizer_states(job.server),
          .evaluates = job.evaluate_every > 0,
          .parallel = parallel,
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
  Dataset dataset = load_data(job.data, job.seed, &job.resolved);
  const int cohort = cohort_size(job, dataset.clients.count());
  const Model model = load_model(job, dataset);
  const Graph& graph = model.graph;
  require_trainable(job, graph);
  warn_of_skipped_batches(job, graph, dataset.clients);

  Beginning beginning = begin(job, dataset, model, opened);
  RunStart& start = beginning.start;
  CheckpointStore store(folder);
  if (options.resume) resume(job, folder, store, options.out.has_value(), beginning);

  NativeTrainer trainer(*opened.device, graph, dataset,
                        engine_options(job, cohort, dataset.clients.count(),
                                       options.parallel ? options.parallel : beginning.earlier_parallel));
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
