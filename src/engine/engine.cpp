#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "base/signals.h"
#include "base/units.h"
#include "engine/row_order.h"

namespace covey {
namespace {

LocalRule rule_of(const RoundRequest& request) {
  const LocalSpec& local = request.local;
  return {static_cast<float>(local.lr), static_cast<float>(local.momentum),
          static_cast<float>(local.weight_decay), static_cast<float>(request.gradient.pull)};
}

AdamRule adam_of(const LocalSpec& local) {
  const auto mean_rate = static_cast<float>(1 - local.beta1);
  const auto variance_rate = static_cast<float>(1 - local.beta2);
  return {mean_rate, variance_rate, static_cast<float>(local.eps), local.optimizer == "adamw",
          mean_rate, variance_rate};
}

// A plan that can serve every one of the runs.
TrainingOptions training_options(const Device& device, const Graph& graph,
                                 std::span<const EngineOptions> runs) {
  const LocalSpec& first = runs.front().local;
  TrainingOptions merged{.work = {first.batch, first.epochs, first.steps, graph.least_batch()},
                         .adam = first.optimizer != "sgd",
                         .factor_dense = runs.front().factor_dense,
                         .runs = static_cast<int>(runs.size()),
                         .device = device.traits()};
  for (const EngineOptions& run : runs) {
    const LocalSpec& local = run.local;
    ensure(local.batch == first.batch && local.epochs == first.epochs && local.steps == first.steps &&
               local.optimizer == first.optimizer,
           "runs that train together take the same steps");
    merged.client_examples = std::max(merged.client_examples, run.clients->largest_size());
    merged.momentum = merged.momentum || local.momentum != 0;
    merged.decays = merged.decays || local.weight_decay != 0;
    merged.has_offset = merged.has_offset || run.has_offset;
    merged.clips = merged.clips || local.clip != 0;
    merged.measures_updates = merged.measures_updates || run.wants_norms;
    // A factored update is never formed. Forming one would cost as much as summing its whole wave, and a norm
    // worked out from its factors can cancel, which would let a client exceed privacy's clip.
    if (run.wants_updates || run.wants_norms) merged.factor_dense = false;
  }
  return merged;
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

Engine::Engine(Device& device, const Graph& graph, const Dataset& dataset, std::vector<EngineOptions> runs)
    : device_(device), judged_per_example_(judged_per_example(graph)), feed_(device, dataset, dataset.train) {
  for (EngineOptions& run : runs) run.clients = run.clients != nullptr ? run.clients : &dataset.clients;
  Plan plan = plan_training(graph, training_options(device, graph, runs));
  if (std::ranges::any_of(runs, &EngineOptions::evaluates) && dataset.test.count() > 0) {
    evaluator_ = std::make_unique<Evaluator>(device, graph, dataset, plan.weights, runs.front().share);
  }
  int cohort = 0;
  double model_bytes = 0;
  for (const EngineOptions& run : runs) {
    cohort += std::min(run.cohort, INT32_MAX - cohort);
    model_bytes += static_cast<double>(DeviceModel::bytes_needed(plan.weights, run.optimizer_states));
    if (plan.has_offset) model_bytes += static_cast<double>(plan.weights.changing_floats() * kFloatBytes);
  }

  const Workspace::Footprint footprint = Workspace::footprint(plan, feed_);
  const auto concurrency = [&](int parallel) {
    return device.training_concurrency(parallel, cohort, footprint.per_slot);
  };
  const auto bytes_needed = [&](int parallel) {
    return model_bytes + footprint.bytes(concurrency(parallel)) +
           (evaluator_ ? evaluator_->bytes_needed(parallel) : 0);
  };
  const auto free_bytes = static_cast<double>(device.free_bytes());
  parallel_ =
      largest_fitting(runs.front().parallel.value_or(device.most_parallel(cohort)), [&](int parallel) {
        return bytes_needed(parallel) <= free_bytes &&
               int64_t{concurrency(parallel).slots} * plan.client_rows <= kLargestTensor;
      });
  if (parallel_ == 0) {
    throw bad_input(fmt::format("training even one client at a time needs {} on {}, and {} is free",
                                format_bytes(bytes_needed(1)), device.usage().name, format_bytes(free_bytes)),
                    runs.size() > 1 ? "free some memory, or sweep over fewer runs"
                                    : "free some memory, or lower local.batch or local.epochs");
  }
  const Concurrency chosen = concurrency(parallel_);
  threads_ = chosen.threads;
  const auto arrays = std::make_shared<ModelArrays>(device, plan.weights, plan.runs);
  for (const EngineOptions& run : runs) {
    auto model = std::make_unique<DeviceModel>(device, arrays, static_cast<int>(runs_.size()),
                                               run.optimizer_states, threads_);
    runs_.push_back({run.clients, run.evaluates, std::move(model), {}, {}});
  }
  if (evaluator_) evaluator_->reserve(*arrays, parallel_);
  workspace_ = std::make_unique<Workspace>(device, std::move(plan), *arrays, feed_, chosen);
}

void Engine::prepare_round(int run, const RoundRequest& request) {
  const Plan& plan = workspace_->plan();
  Run& own = runs_[run];
  if (std::exchange(own.offset, request.gradient.offset) != request.gradient.offset) {
    workspace_->set_offset(run, own.offset.get());
  }
  const std::pair rule(request.local, request.gradient.pull);
  if (plan.kept_width == 0 || own.prepared_for == rule) return;
  own.step_weights =
      StepWeights(rule_of(request), static_cast<int>(plan.work.step_count(own.clients->largest_size())));
  workspace_->set_step_weights(run, own.step_weights);
  own.prepared_for = rule;
}

void Engine::add_client(const Task& task, Wave& wave) const {
  const LocalWork& work = workspace_->plan().work;
  const LocalSpec& local = task.order->request->local;
  const std::span<const int32_t> examples = clients(task.order->run).examples(task.client.client);
  const auto size = static_cast<int>(examples.size());
  Slot& slot = wave.add_client(work.epoch_rows(size), static_cast<int>(work.step_count(size)), work.batch);
  slot.run = task.order->run;
  slot.dropout_key = derive(task.client.key, "dropout");
  slot.rule = rule_of(*task.order->request);
  slot.adam = adam_of(local);
  slot.clip = static_cast<float>(local.clip);
  const StepWeights& step_weights = runs_[slot.run].step_weights;
  slot.largest_age = step_weights.largest_age;
  slot.decay = step_weights.decay.empty() ? 0 : step_weights.decay[slot.steps];
  if (const Forecast* forecast = task.order->forecast) {
    slot.factor = slot.statistic_factor = forecast->factor(size);
  }
  append_rows(work, examples, local.shuffle, task.client.key, wave.order);
}

std::vector<Engine::Task> Engine::tasks_of(std::span<const Order> orders) const {
  std::vector<Task> tasks;
  for (const Order& order : orders) {
    const Clients& own = clients(order.run);
    for (const ClientTask& task : order.request->tasks) {
      // In a large population each look-up misses the cache. Asked for together, the misses overlap.
      __builtin_prefetch(own.examples(task.client).data());
      tasks.push_back({&order, task});
    }
    // Largest first, so that clients of like size share a wave.
    std::ranges::stable_sort(std::span(tasks).last(order.request->tasks.size()), std::greater(),
                             [&](const Task& task) { return own.size(task.client.client); });
  }
  return tasks;
}

Engine::StartedWave Engine::start_wave(std::span<const Task> tasks) {
  StartedWave started;
  for (const Order* prepared = nullptr; const Task& task : tasks) {
    if (std::exchange(prepared, task.order) != task.order) {
      prepare_round(task.order->run, *task.order->request);
    }
    add_client(task, started.wave);
  }
  // Each run's rows stay together, for its sum, while the slots of all are ordered by their steps.
  started.places = started.wave.sort_slots();
  workspace_->start(started.wave);
  return started;
}

std::vector<std::pair<const Engine::Order*, WaveUpdates>> Engine::updates_of(std::span<const Task> tasks,
                                                                             StartedWave& started) {
  std::vector<std::pair<const Order*, WaveUpdates>> all;
  for (size_t next = 0; next < tasks.size();) {
    const Order* order = tasks[next].order;
    std::vector<WaveUpdates::Member> members;
    for (; next < tasks.size() && tasks[next].order == order; ++next) {
      const int client = tasks[next].client.client;
      members.push_back({started.places[next], client, clients(order->run).size(client)});
    }
    all.emplace_back(order, WaveUpdates(*workspace_, model(order->run), started.wave, std::move(members),
                                        judged_per_example_));
  }
  return all;
}

void Engine::train_wave(std::span<const Task> tasks) {
  StartedWave started = start_wave(tasks);
  workspace_->start_reading(started.wave)();
  throw_if_stopped();
  for (auto& [order, updates] : updates_of(tasks, started)) {
    updates.read_reports();
    (*order->take)(updates);
  }
}

void Engine::train(std::span<const Order> orders) {
  std::optional<RoundAhead> ahead = std::exchange(ahead_, std::nullopt);
  if (can_run_ahead(orders)) return train_ahead(orders, std::move(ahead));
  const std::vector<Task> tasks = tasks_of(orders);
  for (std::span<const Task> waiting = tasks; !waiting.empty();) {
    const size_t count = std::min<size_t>(waiting.size(), wave_size());
    train_wave(waiting.first(count));
    waiting = waiting.subspan(count);
  }
}

DeviceUsage Engine::usage() {
  DeviceUsage usage = device_.usage();
  usage.busy_seconds /= threads_;
  return usage;
}

}  // namespace covey
