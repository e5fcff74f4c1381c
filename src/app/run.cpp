#include "app/run.h"

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "job/trained_data.h"
#include "job/trainer_env.h"
#include "model/initializer.h"
#include "record/recorded_run.h"
#include "record/report/report.h"
#include "record/resume.h"

namespace covey {
namespace {

// Each is recorded only where it applies, so runs without it keep their description.
void describe_model(const Job& job, const Model& model, RunSetup& setup) {
  const TransformSpec& transform = job.data.transform;
  if (job.model.is_imported()) {
    setup.identity["model"] = fmt::format("an export with checksum {:016x}", model.fingerprint);
  }
  if (!transform.crop.empty()) setup.identity["the crop"] = to_string(transform.crop);
  if (job.data.standardize == "image") setup.identity["data.standardize"] = job.data.standardize;
  if (transform.random_crop) setup.settings["data.augment.pad"] = std::to_string(transform.pad);
  if (const Document* augment = job.resolved.find("data")->find("augment");
      augment != nullptr && augment->find("fill") != nullptr) {
    setup.settings["data.augment.fill"] = augment->find("fill")->text;
  }
  if (transform.flip) setup.settings["data.augment.flip"] = "true";
}

// To resume a run's own job.yaml names that run.
std::optional<Path> folder_named_by(const FolderOptions& options, const Path& job_file) {
  if (options.out || !options.resume || !is_job_of_run(job_file)) return options.out;
  return job_file.has_parent_path() ? job_file.parent_path() : ".";
}

}  // namespace

InitialState initial_state(const Job& job, uint64_t data_fingerprint, const Model& model) {
  ModelState state{.weights = starting_weights(job, model), .metadata = model.metadata};
  state.metadata[kTrainedDataKey] = trained_data_of(job);
  RunSetup setup = describe_setup(job, data_fingerprint, state.weights);
  describe_model(job, model, setup);
  setup.labels = model.labels;
  // A function may give each peer, or a later process, other values.
  if (job.model.init.function.empty()) setup.frozen = frozen_tensors(model.graph.parameters());
  return {std::move(setup), std::move(state)};
}

RunSetup program_setup(const Job& job, const Tensors& weights) {
  const uint64_t data = job.trainer ? job.trainer->data_fingerprint : 0;
  // A function's weights may differ from call to call, and they matter only before round 1.
  return job.model.init.function.empty() ? describe_setup(job, data, weights) : describe_setup(job, data, {});
}

Run::Run(Variant variant, const FolderOptions& options, const Path& sweep_folder)
    : variant_(std::move(variant)),
      resumes_(options.resume),
      named_folder_(variant_.label.empty() ? folder_named_by(options, job().file) : options.out),
      folder_(variant_.label.empty() ? named_folder_ : sweep_folder / variant_.label, job().name, resumes_) {}

ModelState Run::restore(InitialState initial) {
  start_.setup = std::move(initial.setup);
  if (!resumes_) return std::move(initial.model);
  if (std::optional<Checkpoint> checkpoint = store_.load()) {
    go_on_from(std::move(*checkpoint), initial.model);
  } else {
    log::warning(
        fmt::format("{} has no checkpoint, so the run starts from the beginning", folder_.path().string()));
  }
  start_.resumed_from = start_.progress.round;
  // Jobs often share a name, so a folder that was only guessed may be another job's.
  if (!named_folder_ && !start_.changed_settings.empty()) {
    throw bad_input(fmt::format("the newest run of this name, {}, has other settings: {}",
                                folder_.path().string(), join(start_.changed_settings)),
                    "name the run to resume with --out; its settings may then change");
  }
  return std::move(initial.model);
}

void Run::go_on_from(Checkpoint checkpoint, ModelState& model) {
  start_.changed_settings = check_resumable(job(), start_.setup, checkpoint, folder_.path());
  if (checkpoint.setup.device != start_.setup.device) {
    log::warning(
        fmt::format("the run was on {} and is now on {}, so its results will differ by rounding from an "
                    "unbroken run's",
                    checkpoint.setup.device, start_.setup.device));
  }
  start_.earlier = std::move(checkpoint.setup);
  start_.progress = std::move(checkpoint.progress);
  start_.clients = std::exchange(checkpoint.model.clients, {});
  start_.best = std::exchange(checkpoint.model.best, {});
  checkpoint.model.metadata = std::move(model.metadata);
  if (checkpoint.omits_frozen) checkpoint.model.weights = overlaid(model.weights, checkpoint.model.weights);
  model = std::move(checkpoint.model);
}

void Run::set_trainer(Trainer& trainer) {
  trainer_ = &trainer;
  warn_of_idle_trim(job(), trainer.client_count());
  prepare_server(job(), trainer, start_);
}

void Run::claim(const std::function<void()>& set_up) {
  catch_stop_signals();
  folder_.claim();
  try {
    if (set_up) set_up();
  } catch (const Error& error) {
    end_before_first_round(error);
    throw;
  }
  keep_earlier_job(folder_, start_);
}

void Run::end_before_first_round(const Error& error) {
  if (!std::filesystem::is_empty(folder_.checkpoints())) return;
  if (error.exit_status() == kExitBadInput) return folder_.withdraw();
  Summary summary;
  summary.status = error.is_stop() ? "stopped" : "failed";
  if (summary.status == "failed") summary.error = error.what();
  write_atomically(folder_.job(), job().resolved.to_yaml() + "\n");
  write_atomically(folder_.summary(), summary_json(summary));
}

void Run::note_resumption() const {
  if (start_.resumed_from) log::note(fmt::format("resuming from round {}", *start_.resumed_from));
}

void train_runs(std::span<Run* const> runs, int classes, const RunObserver& observer) {
  std::vector<RoundObserver> observers(runs.size());
  std::deque<RecordedRun> recorded;
  std::vector<RunParts> parts;
  const Run& first = *runs.front();
  LiveReport report(first.variant_.label.empty() ? first.folder_.path() : first.folder_.path().parent_path());
  for (size_t index = 0; index < runs.size(); ++index) {
    Run& run = *runs[index];
    const auto after_round = [&recorded, &observers, &report, index](const RoundRecord& record) {
      const auto own = recorded.begin() + static_cast<std::ptrdiff_t>(index);
      observers[index](record, std::ranges::all_of(recorded.begin(), own, &RecordedRun::is_over));
      report.write_if_due();
    };
    RecordedRun& own = recorded.emplace_back(run.job(), *run.trainer_, run.folder_, run.store_,
                                             std::exchange(run.start_, {}), after_round);
    observers[index] = observer({run.job(), run.variant_.label, classes, [&own] { return own.summary(); }});
    parts.push_back(own.parts());
  }
  run_rounds(parts);
  // Only now, since after a signal there may be little time for the checkpoints.
  for (const Run* run : runs) leave_report(run->folder_.path());
  for (size_t index = 0; index < runs.size(); ++index) {
    runs[index]->error_ = recorded[index].error();
    if (!recorded[index].error()) runs[index]->summary_ = recorded[index].summary();
  }
}

void keep_earlier_job(const RunFolder& folder, const RunStart& start) {
  if (start.changed_settings.empty()) return;
  const int round = start.progress.round;
  const Path kept = folder.path() / fmt::format("job-until-round-{}.yaml", round);
  if (!std::filesystem::exists(kept) && std::filesystem::exists(folder.job())) {
    const std::string text = read_file(folder.job());
    const bool has_program = start.setup.settings.contains("trainer.api");
    write_atomically(
        kept, has_program ? without_env_values(parse_document(text, folder.job())).to_yaml() + "\n" : text);
  }
  log::warning(fmt::format("from round {}, {}; the earlier job is kept as {}", round + 1,
                           join(start.changed_settings), kept.string()));
}

}  // namespace covey
