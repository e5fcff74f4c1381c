#include "app/data_digest.h"
#include "app/own_algorithm.h"
#include "app/run_inputs.h"
#include "app/scoring.h"
#include "app/simulate_group.h"
#include "app/torch_executor.h"
#include "base/checksum.h"
#include "base/log.h"
#include "base/units.h"
#include "federation/server.h"

namespace covey {

void simulate_in_torch(Run& run, const std::string& device, std::optional<int> parallel, bool follows_native,
                       const RunObserver& observer) {
  Job& job = run.job();
  job.data.resumes = run.has_checkpoint_to_resume();
  open_own_algorithm(job);
  TorchExecutor executor(job, load_training_data(job, follows_native), device, parallel, follows_native);
  const Dataset& dataset = executor.dataset();
  const int cohort = cohort_size(job, executor.trainer().client_count());
  require_scored_data(job, dataset);
  require_trained_weights(job, executor.model().graph);
  InitialState initial = initial_state(job, dataset.fingerprint(), executor.model());
  initial.setup.identity[kEngineKey] = "torch";
  // No graph shows what the code computes. It may change, so that a run can go on after a fault is mended.
  for (const auto& [key, source] : {std::pair("the model's file", job.model.source),
                                    {"the loss's file", job.model.loss_settings.function}}) {
    if (!source.file.empty())
      initial.setup.settings[key] = fmt::format("{:016x}", checksum_of(read_file(source.file)));
  }
  initial.setup.device = "workers";
  initial.setup.parallel = executor.trainer().parallel();
  run.start().precision = executor.precision();
  const ModelState state = run.restore(std::move(initial));
  executor.set_model(state, run.start().progress.round);
  run.set_trainer(executor.trainer());
  run.claim();
  // A private run's folder says nothing of any one client.
  if (!job.privacy) write_atomically(run.folder().data_digest(), data_digest(dataset, dataset.clients));
  log::note(fmt::format("{}: {} ({}) in PyTorch, {}; {}; {} a round; --parallel {}", job.name, job.model.name,
                        format_count(executor.model().graph.parameter_count(), "weight"),
                        executor.precision(), format_count(executor.trainer().client_count(), "client"),
                        cohort, executor.trainer().parallel()));
  run.note_resumption();
  train_runs(std::array{&run}, dataset.classes, observer);
  if (!run.result().error) executor.trainer().dismiss();
}

}  // namespace covey
