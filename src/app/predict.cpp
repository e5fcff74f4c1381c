#include "app/predict.h"

#include "app/evaluate.h"
#include "app/load_data.h"
#include "app/load_job.h"
#include "app/scoring.h"
#include "app/trained_model.h"
#include "base/machine.h"
#include "base/text.h"
#include "data/recognise.h"
#include "record/run_folder.h"

namespace covey {
namespace {

// The run's own, with the new examples as its test data and nothing that is only for training.
Job predicting_job(const PredictOptions& options, const RunSetup& setup) {
  const Path file = RunFiles(options.model.run).job();
  Document whole = read_document(file);
  if (whole.find("model") == nullptr) {
    throw bad_input(fmt::format("{} was trained by a program, so Covey has its weights and not its layers",
                                options.model.run.string()),
                    "load its model.safetensors in that program");
  }
  if (setup.labels.empty()) {
    throw bad_input(
        fmt::format("{} is of an earlier Covey, which did not record what its labels were like",
                    options.model.run.string()),
        fmt::format("run `covey run {} --resume` once, which trains nothing more if it has finished",
                    shell_word(file.string())));
  }
  for (const char* key : {"algorithm", "personal", "privacy", "evaluate", "clients", "cohort", "round",
                          "server", "init", "gpus"})
    whole.erase(key);
  if (setup.identity.contains(kEngineKey)) whole.set("engine", Document::scalar("torch"));
  Document data = whole.find("data") != nullptr ? *whole.find("data") : Document::map();
  for (const char* key : {"synthetic", "partition"}) data.erase(key);
  // A row that was left out would put the others' predictions out of step with the file.
  if (const Document* missing = data.find("missing"); missing != nullptr && missing->text == "drop")
    data.erase("missing");
  data.set("test", Document::scalar(std::filesystem::absolute(options.data).string()));
  whole.set("data", std::move(data));
  Job job = job_of(whole, file);
  job.model.loss_settings.is_balanced = false;
  job.data.skips_training = job.data.ignores_labels = job.data.is_settled = job.data.resumes = true;
  if (job.data.shape.empty()) job.data.shape = described_inputs(setup.labels);
  return job;
}

LoadedData load_new_data(const Job& job, const Path& data) {
  try {
    return load_data_with_readings(job.data, job.seed);
  } catch (const Error& error) {
    const std::vector<Path> trained = job.data.train ? job.data.train->paths : std::vector<Path>();
    if (error.exit_status() != kExitBadInput || trained.empty() || !names_function(trained[0]) ||
        names_function(data))
      throw;
    throw bad_input(error.what(), fmt::format("the run's data came from {}; prepare the new examples in the "
                                              "same way, and name that function as FILE.py:FUNCTION",
                                              printable(trained[0].filename().string())));
  }
}

std::vector<std::string> class_names_of(const Job& job, const std::vector<std::string>& known,
                                        const OutputForm& form) {
  const bool has_classes = form.kind == OutputForm::Kind::Classes;
  std::vector<std::string> names =
      has_classes || (form.width == 1 && known.size() == 2) ? known : std::vector<std::string>();
  if (job.data.positive.size() == 1) names = {"not " + job.data.positive[0], job.data.positive[0]};
  while (std::ssize(names) < (has_classes ? form.width : 2)) names.push_back(std::to_string(names.size()));
  return names;
}

}  // namespace

Predicted predict(const PredictOptions& options) {
  const TrainedModel trained = read_trained_model(options.model);
  const Job job = predicting_job(options, trained.setup);
  LoadedData loaded = load_new_data(job, options.data);
  assume_labels(trained.setup.labels, loaded.dataset);
  const std::vector<std::string> known = loaded.dataset.class_names;
  Predicted predicted{.examples = loaded.dataset.test.count(),
                      .shape = loaded.dataset.label_shape,
                      .locate = loaded.locate,
                      .scans = loaded.dataset.test.scans};
  score_saved(job, std::move(loaded), trained.file.tensors, options.model.run.string(), options.device,
              [&](const OutputForm& form, int example, std::span<const float> outputs) {
                if (predicted.outputs.empty()) {
                  require_memory(5.0 * static_cast<double>(outputs.size_bytes() * predicted.examples),
                                 "the predictions", "predict a part of the data at a time");
                  predicted.outputs.resize(outputs.size() * predicted.examples);
                  predicted.form = form;
                }
                std::ranges::copy(outputs, predicted.outputs.begin() + example * std::ssize(outputs));
              });
  if (predicted.form.kind == OutputForm::Kind::Unknown) {
    predicted.form = {OutputForm::Kind::Numbers,
                      static_cast<int>(std::ssize(predicted.outputs) / predicted.examples)};
    predicted.shape = {predicted.form.width};
  }
  predicted.class_names = class_names_of(job, known, predicted.form);
  if (job.data.train && std::ssize(job.data.train->labels) == predicted.form.width)
    predicted.label_names = job.data.train->labels;
  return predicted;
}

}  // namespace covey
