#include "cli/run_group.h"

#include <algorithm>

#include "app/beginning.h"
#include "app/data_digest.h"
#include "app/ranks.h"
#include "app/tuning_store.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/progress.h"
#include "cli/run_workers.h"
#include "cluster/distributed_trainer.h"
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

void announce(const StartingRuns& runs, const RunInputs& inputs, int wave, int ranks, bool is_tuned) {
  const StartingRun& first = *runs.front();
  const RunStart& start = first.beginning.start;
  const Dataset& dataset = inputs.dataset();
  int64_t cohort = 0;
  for (const auto& run : runs) cohort += run->prepared.cohort;
  log::note(fmt::format("{}: {} ({}) on {}, {}{}", first.job().name, first.job().model.name,
                        format_count(inputs.graph().parameter_count(), "weight"), start.setup.device,
                        start.precision, is_tuned ? ", tuned" : ""));
  log::note(fmt::format(
      "{}{}{}; {} a round{}{}; --parallel {}", format_count(first.trainer->client_count(), "client"),
      dataset.partition.empty() ? "" : " (" + dataset.partition + " partition)",
      first.job().privacy ? "" : " with " + format_count(dataset.train.count(), "example"), cohort,
      runs.size() > 1 ? fmt::format(", of {} runs together", runs.size()) : "",
      int64_t{wave} * ranks < cohort ? fmt::format(", in waves of {}", wave) : "", start.setup.parallel));
  if (start.resumed_from) log::note(fmt::format("resuming from round {}", *start.resumed_from));
}

// The leader's device, and its helpers if it has any.
struct Place {
  std::unique_ptr<GpuThreads> threads;
  cluster::Coordinator* coordinator = nullptr;
  OpenDevice opened;
  std::optional<int> usual_parallel;

  int ranks() const { return coordinator != nullptr ? coordinator->size() : 1; }
  std::string tuning() const { return opened.gpu() != nullptr ? tuning_in_use(*opened.gpu()) : ""; }
  std::string name() const {
    return (ranks() > 1 ? fmt::format("{} x ", ranks()) : "") + opened.device->usage().name;
  }
};

Place open_place(std::span<PlannedRun* const> runs, const JobOptions& options, const Cohort& cohort,
                 cluster::Coordinator* launched) {
  const Job& job = runs.front()->variant.job;
  const std::vector<gpu::GpuInfo> gpus = usable_gpus(options.device, job);
  Place place{nullptr, launched, {}, {}};
  // A job's default is `all`, and a small cohort is faster on one GPU than on several.
  if (launched == nullptr && gpus.size() > 1 && (options.gpus || !gpu::parse_gpu_list(job.gpus).empty())) {
    place.threads = std::make_unique<GpuThreads>(gpus, cohort);
    place.coordinator = &place.threads->coordinator();
    // In the saved job, `all` would mean any one of them.
    std::vector<std::string> indices(gpus.size());
    std::ranges::transform(gpus, indices.begin(),
                           [](const gpu::GpuInfo& gpu) { return std::to_string(gpu.index); });
    for (PlannedRun* run : runs) run->variant.job.resolved.set("gpus", Document::scalar(join(indices, ",")));
  }
  if (place.coordinator == nullptr) {
    place.opened = open_one_of(gpus, job);
    return place;
  }
  std::vector<std::string> labels(runs.size());
  std::ranges::transform(runs, labels.begin(), [](const PlannedRun* run) { return run->variant.label; });
  const cluster::DeviceAssignment assigned = place.coordinator->survey(labels, resources_with(gpus));
  place.opened = open_assigned(assigned, gpus, job);
  if (gpus.empty()) place.usual_parallel = place.coordinator->usual_threads();
  return place;
}

std::shared_ptr<Engine> make_engine(const Cohort& cohort, const Place& place, std::optional<int> parallel,
                                    std::optional<int> earlier) {
  auto engine =
      place.opened.make_engine(cohort.inputs->graph(), cohort.inputs->dataset(),
                               cohort.engine_options({0, place.ranks()}, parallel  ? parallel
                                                                         : earlier ? earlier
                                                                                   : place.usual_parallel));
  if (!parallel && engine->parallel() < earlier) {
    throw bad_input(
        fmt::format("the run used --parallel {}, and the memory free now allows only {}", *earlier,
                    engine->parallel()),
        fmt::format("free some memory, or pass --parallel {}, which changes the results by rounding",
                    engine->parallel()));
  }
  if (place.coordinator != nullptr)
    place.coordinator->open(engine->parallel(), place.tuning(), cohort.terms(place.opened));
  return engine;
}

void record_tuning(const std::string& tuning, const RunFolder& folder) {
  if (tuning.empty()) {
    std::filesystem::remove(folder.tuning());
  } else {
    write_atomically(folder.tuning(), tuning);
  }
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

void run_group(std::span<PlannedRun* const> runs, const JobOptions& job_options, const RunOptions& options,
               cluster::Coordinator* launched) {
  if (runs.front()->variant.job.trainer) return run_with_workers(*runs.front(), job_options.device, options);
  RunInputs inputs;
  Cohort cohort{&inputs};
  const Place place = open_place(runs, job_options, cohort, launched);
  StartingRuns starting;
  for (PlannedRun* planned : runs) {
    planned->variant.job.data.resumes = options.resume && planned->folder.has_checkpoint();
    StartingRun& run =
        *starting.emplace_back(new StartingRun{*planned, inputs.prepare(planned->variant.job)});
    cohort.jobs.push_back(&run.job());
    cohort.prepared.push_back(run.prepared);
    run.beginning = begin(run.job(), run.prepared.data_fingerprint, run.prepared.model);
    run.beginning.start.setup.device = place.name();
    run.beginning.start.precision = place.opened.precision;
    run.beginning.start.setup.shares_cohort = runs.size() > 1;
    if (options.resume) resume(run.job(), planned->folder, run.store, options.out.has_value(), run.beginning);
  }
  const auto resumed = std::ranges::find_if(
      starting, [](const auto& run) { return run->beginning.start.earlier.has_value(); });
  if (resumed != starting.end() && place.opened.gpu() != nullptr) {
    load_recorded_tuning(*place.opened.gpu(), (*resumed)->planned.folder.tuning());
  }

  const std::shared_ptr<Engine> engine =
      make_engine(cohort, place, options.parallel, starting.front()->beginning.earlier_parallel);
  for (int index = 0; index < std::ssize(starting); ++index) {
    StartingRun& run = *starting[index];
    run.trainer = place.coordinator != nullptr
                      ? std::make_unique<cluster::DistributedTrainer>(engine, index, *place.coordinator)
                      : std::make_unique<NativeTrainer>(engine, index);
    run.beginning.start.setup.parallel = engine->parallel();
    set_kernels(place.opened.kernels(engine->plan()), run.beginning.start);
    prepare_server(run.job(), *run.trainer, run.beginning.start);
    run.trainer->model().restore(std::exchange(run.beginning.model, {}));
  }

  catch_stop_signals();
  for (const auto& run : starting) {
    run->planned.folder.claim();
    if (!run->beginning.changed_settings.empty()) keep_earlier_job(run->planned.folder, run->beginning);
    record_tuning(place.tuning(), run->planned.folder);
    // A private run's folder says nothing of any one client.
    if (!run->job().privacy) {
      write_atomically(run->planned.folder.data_digest(),
                       data_digest(inputs.dataset(), *run->prepared.options.clients));
    }
  }
  announce(starting, inputs, engine->wave_size(), place.ranks(), !place.tuning().empty());
  record_all(starting, inputs.dataset().classes);
}

}  // namespace covey
