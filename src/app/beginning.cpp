#include "app/beginning.h"

#include "base/log.h"
#include "base/text.h"
#include "job/trained_data.h"
#include "job/trainer_env.h"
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

void go_on_from(Checkpoint checkpoint, const Job& job, const Path& folder, Beginning& beginning) {
  RunStart& start = beginning.start;
  beginning.changed_settings = check_resumable(job, start.setup, checkpoint, folder);
  if (checkpoint.setup.device != start.setup.device) {
    log::warning(
        fmt::format("the run was on {} and is now on {}, so its results will differ by rounding from an "
                    "unbroken run's",
                    checkpoint.setup.device, start.setup.device));
  } else if (beginning.changed_settings.empty()) {
    beginning.earlier_parallel = checkpoint.setup.parallel;
  }
  start.earlier = std::move(checkpoint.setup);
  start.progress = std::move(checkpoint.progress);
  checkpoint.model.metadata = std::move(beginning.model.metadata);
  beginning.model = std::move(checkpoint.model);
}

}  // namespace

Beginning begin(const Job& job, uint64_t data_fingerprint, const Model& model) {
  Beginning beginning;
  beginning.model.weights = starting_weights(job, model);
  beginning.model.metadata[kTrainedDataKey] = trained_data_of(job);
  beginning.start.setup = describe_setup(job, data_fingerprint, beginning.model.weights);
  describe_model(job, model, beginning.start.setup);
  return beginning;
}

void resume(const Job& job, const RunFolder& folder, CheckpointStore& store, bool folder_was_named,
            Beginning& beginning) {
  if (std::optional<Checkpoint> checkpoint = store.load()) {
    go_on_from(std::move(*checkpoint), job, folder.path(), beginning);
  } else {
    log::warning(
        fmt::format("{} has no checkpoint, so the run starts from the beginning", folder.path().string()));
  }
  beginning.start.resumed_from = beginning.start.progress.round;
  // Jobs often share a name, so a folder that was only guessed may be another job's.
  if (!folder_was_named && !beginning.changed_settings.empty()) {
    throw bad_input(fmt::format("the newest run of this name, {}, has other settings: {}",
                                folder.path().string(), join(beginning.changed_settings)),
                    "name the run to resume with --out; its settings may then change");
  }
}

void set_kernels(const std::string& kernels, RunStart& start) {
  start.setup.kernels = kernels;
  if (!start.earlier || start.earlier->device != start.setup.device || start.earlier->kernels == kernels)
    return;
  const auto shown = [](const std::string& text) { return text.empty() ? "none recorded" : printable(text); };
  log::warning(
      fmt::format("the run's kernels were ({}) and are now ({}), so its results will differ by rounding from "
                  "an unbroken run's",
                  shown(start.earlier->kernels), shown(kernels)));
}

void end_before_first_round(const Job& job, RunFolder& folder, const Error& error) {
  if (!std::filesystem::is_empty(folder.checkpoints())) return;
  if (error.exit_status() == kExitBadInput) return folder.withdraw();
  Summary summary;
  summary.status = error.is_stop() ? "stopped" : "failed";
  if (summary.status == "failed") summary.error = error.what();
  write_atomically(folder.job(), job.resolved.to_yaml() + "\n");
  write_atomically(folder.summary(), summary_json(summary));
}

void keep_earlier_job(const RunFolder& folder, const Beginning& beginning) {
  const int round = beginning.start.progress.round;
  const Path kept = folder.path() / fmt::format("job-until-round-{}.yaml", round);
  if (!std::filesystem::exists(kept) && std::filesystem::exists(folder.job())) {
    const std::string text = read_file(folder.job());
    const bool has_program = beginning.start.setup.settings.contains("trainer.api");
    write_atomically(
        kept, has_program ? without_env_values(parse_document(text, folder.job())).to_yaml() + "\n" : text);
  }
  log::warning(fmt::format("from round {}, {}; the earlier job is kept as {}", round + 1,
                           join(beginning.changed_settings), kept.string()));
}

}  // namespace covey
