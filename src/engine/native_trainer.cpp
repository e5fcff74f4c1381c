#include "engine/native_trainer.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "base/signals.h"
#include "base/units.h"
#include "engine/wave_updates.h"

namespace covey {
namespace {

LocalRule rule_of(const LocalSpec& local) {
  return {static_cast<float>(local.lr), static_cast<float>(local.momentum),
          static_cast<float>(local.weight_decay), static_cast<float>(local.prox)};
}

AdamRule adam_of(const LocalSpec& local) {
  const auto mean_rate = static_cast<float>(1 - local.beta1);
  const auto variance_rate = static_cast<float>(1 - local.beta2);
  return {mean_rate, variance_rate, static_cast<float>(local.eps), local.optimizer == "adamw",
          mean_rate, variance_rate};
}

TrainingOptions training_options(const Graph& graph, const Dataset& dataset, const EngineOptions& options) {
  const LocalSpec& local = options.local;
  // A factored update is never formed. Forming one would cost as much as summing its whole wave, and a norm
  // worked out from its factors can cancel, which would let a client exceed privacy's clip.
  const bool needs_whole_updates = options.wants_updates || options.wants_norms;
  return {.work = {local.batch, local.epochs, local.steps, graph.least_batch()},
          .client_examples = dataset.clients.largest_size(),
          .momentum = local.momentum != 0,
          .adam = local.optimizer != "sgd",
          .clips = local.clip != 0,
          .measures_updates = options.wants_norms,
          .factor_dense = needs_whole_updates ? std::optional(false) : options.factor_dense};
}

// The largest value from 1 to `most` that `fits`, or 0. Whatever fits, so does anything smaller.
int largest_fitting(int most, const std::function<bool(int)>& fits) {
  int low = 0;
  while (low < most) {
    const int middle = most - (most - low) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      most = middle - 1;
    }
  }
  return low;
}

}  // namespace

NativeTrainer::NativeTrainer(Device& device, const Graph& graph, const Dataset& dataset,
                             const EngineOptions& options)
    : device_(device),
      dataset_(dataset),
      judged_per_example_(judged_per_example(graph)),
      feed_(device, dataset, dataset.train) {
  Plan plan = plan_training(graph, training_options(graph, dataset, options));
  if (options.evaluates && dataset.test.count() > 0) {
    evaluator_ = std::make_unique<Evaluator>(device, graph, dataset, plan.weights);
  }

  const Workspace::Footprint footprint = Workspace::footprint(plan, feed_);
  const auto concurrency = [&](int parallel) {
    return device.training_concurrency(parallel, options.cohort, footprint.per_slot);
  };
  const auto bytes_needed = [&](int parallel) {
    return static_cast<double>(DeviceModel::bytes_needed(plan.weights, options.optimizer_states)) +
           footprint.bytes(concurrency(parallel)) + (evaluator_ ? evaluator_->bytes_needed(parallel) : 0);
  };
  const auto free_bytes = static_cast<double>(device.free_bytes());
  parallel_ =
      largest_fitting(options.parallel.value_or(device.most_parallel(options.cohort)), [&](int parallel) {
        return bytes_needed(parallel) <= free_bytes &&
               int64_t{concurrency(parallel).slots} * plan.client_rows <= kLargestTensor;
      });
  if (parallel_ == 0) {
    throw bad_input(fmt::format("training even one client at a time needs {} on {}, and {} is free",
                                format_bytes(bytes_needed(1)), device.usage().name, format_bytes(free_bytes)),
                    "free some memory, or lower local.batch or local.epochs");
  }
  const Concurrency chosen = concurrency(parallel_);
  threads_ = chosen.threads;
  model_ = std::make_unique<DeviceModel>(device, plan.weights, options.optimizer_states, threads_);
  if (evaluator_) evaluator_->reserve(*model_, parallel_);
  workspace_ = std::make_unique<Workspace>(device, std::move(plan), *model_, feed_, chosen);
}

void NativeTrainer::prepare_step_weights(const LocalSpec& local) {
  const Plan& plan = workspace_->plan();
  if (plan.kept_width == 0 || prepared_for_ == local) return;
  step_weights_ =
      StepWeights(rule_of(local), static_cast<int>(plan.work.step_count(dataset_.clients.largest_size())));
  workspace_->set_step_weights(step_weights_);
  prepared_for_ = local;
}

Wave NativeTrainer::schedule(std::span<const ClientTask> tasks, const LocalSpec& local) const {
  const LocalWork& work = workspace_->plan().work;
  Wave wave;
  for (const ClientTask& task : tasks) {
    const std::span<const int32_t> examples = dataset_.clients.examples(task.client);
    const auto size = static_cast<int>(examples.size());
    Slot& slot = wave.add_client(work.epoch_rows(size), static_cast<int>(work.step_count(size)), work.batch);
    slot.dropout_key = derive(task.key, "dropout");
    slot.rule = rule_of(local);
    slot.adam = adam_of(local);
    slot.clip = static_cast<float>(local.clip);
    RandomStream shuffler(derive(task.key, "shuffle"));
    for (const size_t end = wave.order.size() + work.row_count(size); wave.order.size() < end;) {
      const size_t epoch_end = std::min(end, wave.order.size() + slot.examples);
      wave.order.insert(wave.order.end(), examples.begin(), examples.end());
      if (local.shuffle) shuffler.shuffle(std::span(wave.order).last(examples.size()));
      wave.order.resize(epoch_end);
    }
  }
  return wave;
}

void NativeTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  prepare_step_weights(request.local);
  // Largest first: clients of like size share a wave, and those still training are always a prefix of it.
  std::vector<ClientTask> tasks = request.tasks;
  // In a large population each look-up misses the cache. Asked for together, the misses overlap.
  for (const ClientTask& task : tasks) __builtin_prefetch(dataset_.clients.examples(task.client).data());
  std::ranges::stable_sort(tasks, std::greater(),
                           [&](const ClientTask& task) { return dataset_.clients.size(task.client); });

  for (std::span<const ClientTask> waiting = tasks; !waiting.empty();) {
    const auto next = waiting.first(std::min<size_t>(waiting.size(), wave_size()));
    waiting = waiting.subspan(next.size());
    Wave wave = schedule(next, request.local);
    workspace_->run(wave);
    throw_if_stopped();
    WaveUpdates updates(*workspace_, *model_, wave, next, dataset_.clients, step_weights_,
                        judged_per_example_);
    take(updates);
  }
}

std::optional<Score> NativeTrainer::evaluate() {
  if (!evaluator_) return std::nullopt;
  return evaluator_->run();
}

std::vector<DeviceUsage> NativeTrainer::usage() {
  DeviceUsage usage = device_.usage();
  usage.busy_seconds /= threads_;
  return {usage};
}

Score score_weights(Device& device, const Graph& graph, const Dataset& dataset, const Tensors& weights) {
  const WeightLayout layout(graph.parameters(), std::vector<bool>(graph.parameters().size()));
  DeviceModel model(device, layout, {}, 1);
  model.restore({weights, {}});
  Evaluator evaluator(device, graph, dataset, layout);
  evaluator.reserve(model, device.most_parallel(1));
  return evaluator.run();
}

}  // namespace covey
