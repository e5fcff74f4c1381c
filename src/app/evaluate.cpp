#include "app/evaluate.h"

#include "app/load_data.h"
#include "app/load_job.h"
#include "app/model_weights.h"
#include "app/open_device.h"
#include "app/torch_executor.h"
#include "engine/native_trainer.h"
#include "job/trained_data.h"
#include "tensor/weights_file.h"

namespace covey {

Score evaluate_weights(const JobOptions& options, const Path& weights_file) {
  const Job job = job_of(load_document(options, weights_file), options.file);
  require_native(job, "`covey eval`");
  const TensorFile file = read_weights_file(weights_file);
  LoadedData loaded = load_data_with_readings(job.data, job.seed);
  if (const Document* divisor = loaded.guessed.find("divisor");
      divisor != nullptr && divisor->text != "65535" && !file.metadata.contains(kTrainedDataKey)) {
    throw bad_input(
        fmt::format("{} does not say how its data was scaled, and this data suggests a divisor of {}",
                    weights_file.string(), divisor->text),
        "state data.divisor as it was in training; a Covey that recorded none used 255, or 65535 for 16 "
        "bits");
  }
  Dataset& dataset = loaded.dataset;
  if (dataset.test.count() == 0) {
    throw bad_input(fmt::format("{}: data: there is no test data to score on", job.file.string()),
                    job.data.synthetic ? "set data.synthetic.test above 0" : "add data.test");
  }
  const auto natively = [&] {
    const Graph graph = load_model(job, dataset).graph;
    const Tensors weights = fit_weights(file.tensors, graph, weights_file.string());
    return score_weights(*open_device(options.device, job).device, graph, dataset, weights);
  };
  return with_engine_of(job, natively, [&](bool follows_native) {
    TorchExecutor executor(job, std::move(loaded), options.device, 1, follows_native);
    executor.set_model({fit_weights(file.tensors, executor.model().graph, weights_file.string())});
    return executor.trainer().evaluate().value();
  });
}

}  // namespace covey
