#include "cli/run_group.h"

#include <algorithm>

#include "base/log.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/beginning.h"
#include "cli/open_device.h"
#include "cli/progress.h"
#include "cli/run_inputs.h"
#include "cli/run_workers.h"
#include "engine/native_trainer.h"
#include "record/round_loop.h"

namespace covey {
namespace {

// Made in stages, since the engine's size depends on every run.
struct StartingRun {
  PlannedRun& planned;
  RunInputs::Prepared prepared;
  CheckpointStore store{planned.folder};
  Beginning beginning = {};
  std::unique_ptr<NativeTrainer> trainer = {};
  std::unique_ptr<RecordedRun> recorded = {};
  std::unique_ptr<Progress> progress = {};

  const Job& job() const { return planned.variant.job; }
};

using StartingRuns = std::vector<std::unique_ptr<StartingRun>>;

void announce(const StartingRuns& runs, const RunInputs& inputs, int wave) {
  const StartingRun& first = *runs.front();
  const RunStart& start = first.beginning.start;
  const Dataset& dataset = inputs.dataset();
  int64_t cohort = 0;
  for (const auto& run : runs) cohort += run->prepared.cohort;
  log::note(fmt::format("{}: {} ({}) on {}, {}", first.job().name, first.job().model.name,
                        format_count(inputs.graph().parameter_count(), "weight"), start.setup.device,
                        start.precision));
  log::note(fmt::format("{}{} with {}; {} a round{}{}; --parallel {}",
                        format_count(first.trainer->client_count(), "client"),
                        dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)",
                        format_count(dataset.train.count(), "example"), cohort,
                        runs.size() > 1 ? fmt::format(", of {} runs together", runs.size()) : "",
                        wave < cohort ? fmt::format(", in waves of {}", wave) : "", start.setup.parallel));
  if (start.resumed_from) log::note(fmt::format("resuming from round {}", *start.resumed_from));
}

std::shared_ptr<Engine> make_engine(const StartingRuns& runs, const RunInputs& inputs,
                                    const OpenDevice& opened, std::optional<int> parallel) {
  const std::optional<int> earlier = runs.front()->beginning.earlier_parallel;
  std::vector<EngineOptions> options;
  for (const auto& run : runs) options.push_back(run->prepared.options);
  options.front().parallel = parallel ? parallel : earlier;
  auto engine = opened.make_engine(inputs.graph(), inputs.dataset(), options);
  if (!parallel && engine->parallel() < earlier) {
    throw bad_input(
        fmt::format("the run used --parallel {}, and the memory free now allows only {}", *earlier,
                    engine->parallel()),
        fmt::format("free some memory, or pass --parallel {}, which changes the results by rounding",
                    engine->parallel()));
  }
  return engine;
}

void record_all(const StartingRuns& runs, int classes) {
  std::vector<RecordedRun*> recorded;
  for (const auto& run : runs) {
    run->recorded = std::make_unique<RecordedRun>(run->job(), *run->trainer, run->planned.folder, run->store,
                                                  run->beginning.start);
    run->progress = std::make_unique<Progress>(run->job(), run->planned.variant.label, classes,
                                               [&own = *run->recorded] { return own.summary(); });
    recorded.push_back(run->recorded.get());
  }
  run_rounds(recorded, [&](size_t index, const RoundRecord& record) {
    // The runs keep pace, so the first that is left speaks for all.
    const bool leads = std::ranges::all_of(std::span(recorded).first(index), &RecordedRun::is_over);
    runs[index]->progress->after_round(record, leads);
  });
  for (const auto& run : runs) {
    run->planned.error = run->recorded->error();
    if (!run->planned.error) run->planned.summary = run->recorded->summary();
  }
}

}  // namespace

void run_group(std::span<PlannedRun* const> runs, const std::string& device, const RunOptions& options) {
  if (runs.front()->variant.job.trainer) return run_with_workers(*runs.front(), device, options);
  const OpenDevice opened = open_device(device, runs.front()->variant.job);
  RunInputs inputs;
  StartingRuns starting;
  for (PlannedRun* planned : runs) {
    StartingRun& run =
        *starting.emplace_back(new StartingRun{*planned, inputs.prepare(planned->variant.job)});
    run.beginning = begin(run.job(), run.prepared.data_fingerprint, run.prepared.model);
    run.beginning.start.setup.device = opened.device->usage().name;
    run.beginning.start.precision = opened.precision;
    run.beginning.start.setup.shares_cohort = runs.size() > 1;
    if (options.resume) resume(run.job(), planned->folder, run.store, options.out.has_value(), run.beginning);
  }

  const std::shared_ptr<Engine> engine = make_engine(starting, inputs, opened, options.parallel);
  for (int index = 0; index < std::ssize(starting); ++index) {
    StartingRun& run = *starting[index];
    run.trainer = std::make_unique<NativeTrainer>(engine, index);
    run.beginning.start.setup.parallel = engine->parallel();
    prepare_server(run.job(), *run.trainer, run.beginning.start);
    run.trainer->model().restore(std::exchange(run.beginning.model, {}));
  }

  catch_stop_signals();
  for (const auto& run : starting) {
    run->planned.folder.claim();
    if (!run->beginning.changed_settings.empty()) keep_earlier_job(run->planned.folder, run->beginning);
  }
  announce(starting, inputs, engine->wave_size());
  record_all(starting, inputs.dataset().classes);
}

}  // namespace covey
