#include "app/run_inputs.h"

#include <algorithm>
#include <cmath>

#include "app/load_data.h"
#include "app/own_algorithm.h"
#include "app/scoring.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/server.h"

namespace covey {
namespace {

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
EngineOptions engine_options(const Job& job, const Model& model, int cohort, const Clients& clients) {
  const std::unique_ptr<Algorithm> algorithm = make_algorithm(job);
  const AlgorithmTraits traits = algorithm->traits();
  const ClientRule rule = client_rule_of(*algorithm);
  EngineOptions options{.local = job.local,
                        .cohort = job.privacy ? static_cast<int>(std::min<double>(
                                                    clients.count(), cohort + 3 * std::sqrt(cohort)))
                                              : cohort,
                        .optimizer_states = traits.optimizer_states,
                        .evaluates = job.evaluate.every > 0,
                        .wants_norms = traits.reads_norms,
                        .wants_updates = traits.reads_updates,
                        .pulls = request_of(job, *algorithm, 1).gradient.pull != 0,
                        .side_sums = traits.side_sums,
                        .rule = rule,
                        .scoring = scoring_of(job, model),
                        .seed = job.seed,
                        .clients = &clients};
  if (const std::optional<PrivacySpec>& privacy = job.example_privacy)
    options.private_steps = {privacy->clip, privacy->noise_multiplier.value()};
  return options;
}

void require_training_data(const Job& job) {
  if (job.data.train || job.data.synthetic) return;
  throw bad_input(fmt::format("{}: data: there is nothing to train on", job.file.string()), "add data.train");
}

}  // namespace

void require_trained_weights(const Job& job, const Graph& graph) {
  if (graph.parameter_count() > 0) return;
  throw bad_input(fmt::format("{} has no weights to train", printable(job.model.name)),
                  "set requires_grad on some parameter that the output depends on");
}

LoadedData load_training_data(Job& job, bool is_repeat) {
  require_training_data(job);
  std::optional<log::Hush> hush;
  if (is_repeat) hush.emplace();
  LoadedData data = load_data_with_readings(job.data, job.seed);
  if (job.is_private() && !job.data.resumes) refuse_learning_privately(job.data, data);
  record_data(job.data, data, job.resolved);
  return data;
}

const Model& RunInputs::model_for(const Job& job) {
  const uint64_t seed = job.model.source.function.empty() ? 0 : job.seed;
  if (models_.contains(seed)) return models_.at(seed);
  Model model = load_model(job, data_->dataset);
  require_trained_weights(job, model.graph);
  if (!models_.empty() && models_.begin()->second.structure != model.structure) {
    throw bad_input(fmt::format("--sweep: {} has other layers or constants under seed {}",
                                printable(job.model.name), seed),
                    "run each seed on its own, or register what is drawn as a float32 buffer");
  }
  return models_.emplace(seed, std::move(model)).first->second;
}

RunInputs::Prepared RunInputs::prepare(Job& job) {
  require_training_data(job);
  const bool is_first = models_.empty();
  if (!data_) data_ = load_data_with_readings(job.data, job.seed);
  if (job.is_private() && !job.data.resumes) refuse_learning_privately(job.data, *data_);
  Dataset& dataset = data_->dataset;
  const bool is_partitioned = !dataset.partition.empty();
  if (is_partitioned && !is_first) partition_data(job.data, job.seed, dataset);
  record_data(job.data, *data_, job.resolved);
  cohort_size(job, dataset.clients.count());
  open_own_algorithm(job);
  const Model& model = model_for(job);
  if (job.algorithm.is_own()) job.algorithm.rule = model.rule;
  if (is_first) require_scored_data(job, dataset);
  const uint64_t fingerprint = dataset.fingerprint();
  const Clients& dealt =
      is_partitioned ? partitions_.emplace_back(std::exchange(dataset.clients, {})) : dataset.clients;
  const TrainingClients& arranged = arrangements_.emplace_back(arrange_clients(job, dealt));
  const Clients& clients = arranged.training ? *arranged.training : dealt;
  if (is_first && !job.is_private()) warn_of_skipped_batches(job, model.graph, clients);
  const int cohort = cohort_size(job, clients.count());
  Prepared prepared{model, fingerprint, cohort, engine_options(job, model, cohort, clients)};
  if (arranged.held) prepared.options.held = &*arranged.held;
  return prepared;
}

}  // namespace covey
