#include <algorithm>

#include "app/data_digest.h"
#include "app/executors.h"
#include "app/simulate_group.h"
#include "app/tuning_store.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

// Empty unless using it again would give an unbroken run's bytes.
std::optional<int> parallel_to_keep(const RunStart& start) {
  if (!start.earlier || start.earlier->device != start.setup.device || !start.changed_settings.empty()) {
    return std::nullopt;
  }
  return start.earlier->parallel;
}

void warn_of_other_kernels(const RunStart& start) {
  const RunSetup& now = start.setup;
  if (!start.earlier || start.earlier->device != now.device || start.earlier->kernels == now.kernels) return;
  const auto shown = [](const std::string& text) { return text.empty() ? "none recorded" : printable(text); };
  log::warning(
      fmt::format("the run's kernels were ({}) and are now ({}), so its results will differ by rounding from "
                  "an unbroken run's",
                  shown(start.earlier->kernels), shown(now.kernels)));
}

// Returns the model that it goes on from.
ModelState add_and_restore(Run& run, NativeExecutor& executor, bool shares_cohort) {
  run.job().data.resumes = run.has_checkpoint_to_resume();
  const RunInputs::Prepared& prepared = executor.add_run(run.job());
  InitialState initial = initial_state(run.job(), prepared.data_fingerprint, prepared.model);
  initial.setup.device = executor.device_name();
  initial.setup.shares_cohort = shares_cohort;
  run.start().precision = executor.device().precision;
  return run.restore(std::move(initial));
}

void record_inputs(Run& run, const NativeExecutor& executor, const Clients& clients) {
  if (const std::string tuning = executor.tuning(); tuning.empty()) {
    std::filesystem::remove(run.folder().tuning());
  } else {
    write_atomically(run.folder().tuning(), tuning);
  }
  // A private run's folder says nothing of any one client.
  if (run.job().is_private()) return;
  write_atomically(run.folder().data_digest(), data_digest(executor.runs().inputs.dataset(), clients));
}

void announce(Run& first, NativeExecutor& executor) {
  const Job& job = first.job();
  const RunGroup& group = executor.runs();
  const Dataset& dataset = group.inputs.dataset();
  const int wave = executor.engine().wave_size();
  int64_t cohort = 0;
  for (const RunInputs::Prepared& run : group.prepared) cohort += run.cohort;
  log::note(fmt::format("{}: {} ({}) on {}, {}{}", job.name, job.model.name,
                        format_count(group.inputs.graph().parameter_count(), "weight"),
                        executor.device_name(), executor.device().precision,
                        executor.tuning().empty() ? "" : ", tuned"));
  log::note(fmt::format(
      "{}{}{}; {} a round{}{}; --parallel {}", format_count(executor.trainer().client_count(), "client"),
      dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)",
      job.privacy ? "" : " with " + format_count(dataset.train.count(), "example"), cohort,
      group.jobs.size() > 1 ? fmt::format(", of {} runs together", group.jobs.size()) : "",
      int64_t{wave} * executor.ranks() < cohort ? fmt::format(", in waves of {}", wave) : "",
      executor.engine().parallel()));
  if (job.engine == "auto" && job.algorithm.has_client_hooks()) {
    log::note("engine: native, with the algorithm's hooks compiled into its plan");
  } else if (job.engine == "auto" && !job.model.source.function.empty()) {
    log::note("engine: native, which computes what the module does");
  }
  first.note_resumption();
}

}  // namespace

void simulate_natively(std::span<Run* const> runs, const JobOptions& options, std::optional<int> parallel,
                       cluster::Coordinator* launched, const RunObserver& observer) {
  NativeExecutor executor;
  std::vector<Variant*> variants(runs.size());
  std::ranges::transform(runs, variants.begin(), [](Run* run) { return &run->variant(); });
  executor.open_devices(variants, options, launched);

  // The engine's size depends on every run, and on how they ran before.
  std::vector<ModelState> models;
  models.reserve(runs.size());
  for (Run* run : runs) models.push_back(add_and_restore(*run, executor, runs.size() > 1));
  const auto resumed = std::ranges::find_if(runs, [](Run* run) { return run->start().earlier.has_value(); });
  if (resumed != runs.end() && executor.device().gpu() != nullptr) {
    load_recorded_tuning(*executor.device().gpu(), (*resumed)->folder().tuning());
  }
  executor.start(parallel, parallel_to_keep(runs.front()->start()));

  for (size_t index = 0; index < runs.size(); ++index) {
    RunStart& start = runs[index]->start();
    start.setup.parallel = executor.engine().parallel();
    start.setup.kernels = executor.device().kernels(executor.engine().plan());
    warn_of_other_kernels(start);
    runs[index]->set_trainer(executor.trainer(index));
    executor.trainer(index).model().restore(std::exchange(models[index], {}));
  }
  for (size_t index = 0; index < runs.size(); ++index) {
    runs[index]->claim();
    record_inputs(*runs[index], executor, *executor.runs().prepared[index].options.clients);
  }
  announce(*runs.front(), executor);
  train_runs(runs, executor.runs().inputs.dataset().classes, observer);
}

}  // namespace covey
