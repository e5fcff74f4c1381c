#include "app/evaluate.h"

#include "app/load_data.h"
#include "app/load_job.h"
#include "app/model_weights.h"
#include "app/open_device.h"
#include "app/scoring.h"
#include "app/torch_executor.h"
#include "app/trained_model.h"
#include "engine/native_trainer.h"
#include "job/trained_data.h"
#include "tensor/weights_file.h"

namespace covey {

Score evaluate_weights(const JobOptions& options, const Path& weights_file) {
  const Job job = job_of(load_document(options, weights_file), options.file);
  require_native(job, "`covey eval`");
  const TensorFile file = read_weights_file(weights_file);
  if (has_untrained_layers(weights_file)) {
    throw bad_input(weights_file.string() + " has its run's personal layers only as they started",
                    "score one client's model, from `covey export RUN --client NAME --out FILE`");
  }
  LoadedData loaded = load_data_with_readings(job.data, job.seed);
  if (const Document* divisor = loaded.guessed.find("divisor");
      divisor != nullptr && divisor->text != "65535" && !file.metadata.contains(kTrainedDataKey)) {
    throw bad_input(
        fmt::format("{} does not say how its data was scaled, and this data suggests a divisor of {}",
                    weights_file.string(), divisor->text),
        "state data.divisor as it was in training; a Covey that recorded none used 255, or 65535 for 16 "
        "bits");
  }
  const Dataset& dataset = loaded.dataset;
  if (dataset.test.count() == 0) {
    throw bad_input(fmt::format("{}: data: there is no test data to score on", job.file.string()),
                    job.data.synthetic ? "set data.synthetic.test above 0" : "add data.test");
  }
  return score_saved(job, std::move(loaded), file.tensors, weights_file.string(), options.device, {});
}

Score score_saved(Job job, LoadedData data, const Tensors& weights, const std::string& origin,
                  const std::string& device, const OutputTaker& take) {
  // The weights are one whole model, however they were trained.
  job.algorithm = {};
  job.model.personal.clear();
  job.example_privacy.reset();
  job.evaluate = {.metrics = job.evaluate.metrics};
  const auto scoring = [&](const Model& model) {
    Scoring wanted = scoring_of(job, model);
    if (take)
      wanted.take_outputs = [&take, form = model.form](int example, std::span<const float> outputs) {
        take(form, example, outputs);
      };
    return wanted;
  };
  const auto natively = [&] {
    const Model model = load_model(job, data.dataset);
    return score_weights(*open_device(device, job).device, model.graph, data.dataset,
                         fit_weights(weights, model.graph, origin), scoring(model));
  };
  return with_engine_of(job, natively, [&](bool follows_native) {
    TorchExecutor executor(job, std::move(data), device, 1, follows_native);
    executor.set_model({fit_weights(weights, executor.model().graph, origin)});
    executor.trainer().set_scoring(scoring(executor.model()));
    return executor.trainer().evaluate().test.value();
  });
}

}  // namespace covey
