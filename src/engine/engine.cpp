#include "engine/engine.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/random.h"
#include "base/signals.h"
#include "base/units.h"
#include "engine/client_programs.h"
#include "engine/example_labels.h"
#include "engine/factors.h"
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

void set_rules(Slot& slot, const RoundRequest& request, RandomKey key) {
  slot.dropout_key = derive(key, "dropout");
  slot.rule = rule_of(request);
  slot.adam = adam_of(request.local);
  slot.clip = static_cast<float>(request.local.clip);
}

// A plan that can serve every one of the runs.
TrainingOptions training_options(const Device& device, const Graph& graph,
                                 std::span<const EngineOptions> runs) {
  const LocalSpec& first = runs.front().local;
  TrainingOptions merged{.work = {first.batch, first.epochs, first.steps, graph.least_batch()},
                         .adam = first.optimizer != "sgd",
                         .factor_dense = runs.front().factor_dense,
                         .runs = static_cast<int>(runs.size()),
                         .clips_examples = runs.front().private_steps.has_value(),
                         .rule = runs.front().rule,
                         .device = device.traits()};
  for (const EngineOptions& run : runs) {
    const LocalSpec& local = run.local;
    ensure(local.batch == first.batch && local.epochs == first.epochs && local.steps == first.steps &&
               local.optimizer == first.optimizer,
           "runs that train together take the same steps");
    ensure(run.rule.terms().size() == merged.rule.terms().size() && run.side_sums == runs.front().side_sums,
           "runs that train together have rules of one form");
    merged.client_examples = std::max(merged.client_examples, run.clients->largest_size());
    merged.momentum = merged.momentum || local.momentum != 0;
    merged.decays = merged.decays || local.weight_decay != 0;
    merged.pulls = merged.pulls || run.pulls;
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

Slot& add_training(Wave& wave, const LocalWork& work, ExampleGroup examples, const RoundRequest& request,
                   RandomKey key) {
  const auto size = static_cast<int>(examples.size());
  Slot& slot = wave.add_client(work.epoch_rows(size), static_cast<int>(work.step_count(size)), work.batch);
  set_rules(slot, request, key);
  append_rows(work, examples, request.local.shuffle, key, wave.order);
  return slot;
}

Engine::Engine(Device& device, const Graph& graph, const Dataset& dataset, std::vector<EngineOptions> runs)
    : device_(device),
      dataset_(dataset),
      judged_per_example_(judged_per_example(graph)),
      feed_(device, dataset, dataset.train) {
  for (EngineOptions& run : runs) run.clients = run.clients != nullptr ? run.clients : &dataset.clients;
  const TrainingOptions training = training_options(device, graph, runs);
  Plan plan = plan_training(graph, training);
  const FurtherArrays further{runs.front().side_sums, static_cast<int>(training.rule.shared.size())};
  int cohort = 0;
  double model_bytes = 0;
  for (EngineOptions& run : runs) {
    cohort += std::min(run.cohort, INT32_MAX - cohort);
    const int64_t further_floats =
        (further.side_sums + further.shared) * plan.weights.changing_floats() + plan.state_floats;
    model_bytes += static_cast<double>(DeviceModel::bytes_needed(plan.weights, run.optimizer_states) +
                                       further_floats * kFloatBytes);
    runs_.push_back({std::move(run)});
  }
  plan_scoring(graph, dataset, training, plan.weights);
  parallel_ = largest_parallel(plan, cohort, model_bytes);
  const Workspace::Footprint footprint = Workspace::footprint(plan, feed_);
  const Concurrency chosen = device.training_concurrency(parallel_, cohort, footprint.per_slot);
  threads_ = chosen.threads;
  const auto arrays = std::make_shared<ModelArrays>(device, plan.weights, plan.runs, further);
  for (int index = 0; Run & run : runs_)
    run.model =
        std::make_unique<DeviceModel>(device, arrays, index++, run.options.optimizer_states, threads_);
  if (plan.state_floats > 0)
    reserve_states(plan, arrays->layout(), chosen.slots, footprint.bytes(chosen) + scoring_bytes(parallel_));
  const SharedMemory memory{*arrays, states_ ? states_->records() : nullptr};
  reserve_scoring(memory);
  workspace_ = std::make_unique<Workspace>(device, std::move(plan), memory, feed_, chosen);
  if (training.rule.own_model_pull) own_model_executor_ = workspace_->bind(for_own_model(workspace_->plan()));
}

int Engine::largest_parallel(const Plan& plan, int cohort, double fixed_bytes) const {
  const Workspace::Footprint footprint = Workspace::footprint(plan, feed_);
  const auto concurrency = [&](int parallel) {
    return device_.training_concurrency(parallel, cohort, footprint.per_slot);
  };
  const auto bytes_needed = [&](int parallel) {
    const double records = std::max(2 * concurrency(parallel).slots, own_concurrency(parallel).slots);
    return fixed_bytes + footprint.bytes(concurrency(parallel)) + scoring_bytes(parallel) +
           records * static_cast<double>(plan.state_floats * kFloatBytes);
  };
  const auto free_bytes = static_cast<double>(device_.free_bytes());
  const int parallel =
      largest_fitting(runs_.front().options.parallel.value_or(device_.most_parallel(cohort)), [&](int tried) {
        return bytes_needed(tried) <= free_bytes &&
               int64_t{concurrency(tried).slots} * plan.client_rows <= kLargestTensor;
      });
  if (parallel > 0) return parallel;
  throw bad_input(fmt::format("training even one client at a time needs {} on {}, and {} is free",
                              format_bytes(bytes_needed(1)), device_.usage().name, format_bytes(free_bytes)),
                  runs_.size() > 1 ? "free some memory, or sweep over fewer runs"
                                   : "free some memory, or lower local.batch or local.epochs");
}

void Engine::reserve_states(const Plan& plan, const WeightLayout& layout, int slots, double other_bytes) {
  std::vector<ClientStore*> stores;
  int64_t most_useful = 0;
  for (Run& run : runs_) {
    const Clients& own = *run.options.clients;
    run.store = std::make_unique<ClientStore>(describe_state(layout.parameters(), run.options.rule),
                                              own.count(), [&own](int client) { return own.name(client); });
    stores.push_back(run.store.get());
    most_useful +=
        (run.options.share.index > 0 ? run.options.cohort : own.count()) + int64_t{run.options.cohort};
  }
  const int64_t allowed =
      StateCache::allowance(device_, device_.free_bytes() - static_cast<int64_t>(other_bytes));
  const int64_t fitting =
      std::min({allowed / (plan.state_floats * kFloatBytes), most_useful, kLargestTensor});
  const int capacity = std::max({static_cast<int>(fitting), 2 * slots, own_concurrency(parallel_).slots});
  states_ = std::make_unique<StateCache>(device_, StateLayout(layout, runs_.front().options.rule), stores,
                                         capacity, threads_);
}

int Engine::place_of_state(int run, int client) {
  Run& own = runs_[run];
  const RecordId record = own.store->record_of(client);
  if (record == kNoRecord && !states_->has_initial(run)) {
    states_->set_initial(run, initial_client_state(own.store->description().tensors,
                                                   own.model->fetch_weights(), own.model->server_state()));
  }
  return states_->place_to_read(run, record);
}

void Engine::prepare_round(int run, const RoundRequest& request) {
  const Plan& plan = workspace_->plan();
  Run& own = runs_[run];
  const std::pair rule(request.local, request.gradient.pull);
  if (plan.kept_width == 0 || own.prepared_for == rule) return;
  own.step_weights =
      StepWeights(rule_of(request), static_cast<int>(plan.work.step_count(clients(run).largest_size())));
  workspace_->set_step_weights(run, own.step_weights);
  own.prepared_for = rule;
}

void Engine::add_client(const Task& task, Wave& wave) {
  const Plan& plan = workspace_->plan();
  const RoundRequest& request = *task.order->request;
  const int run = task.order->run;
  const EngineOptions& options = runs_[run].options;
  const ExampleGroup examples = clients(run).examples(task.client.client);
  const auto size = static_cast<int>(examples.size());
  ClientNumbers numbers;
  if (options.private_steps) {
    Slot& own = wave.add_client(0, 0, 1);
    set_rules(own, request, task.client.key);
    draw_private_rows(request.local, *options.private_steps, examples, plan.batch, wave, numbers);
    ensure(own.examples <= plan.client_rows, "a client draws about as many examples as it expects");
  } else {
    add_training(wave, plan.work, examples, request, task.client.key);
  }
  Slot& slot = wave.slots.back();
  slot.run = run;
  const StepWeights& step_weights = runs_[run].step_weights;
  slot.largest_age = step_weights.largest_age;
  slot.decay = step_weights.decay.empty() ? 0 : step_weights.decay[slot.steps];
  if (const Forecast* forecast = task.order->forecast) {
    slot.factor = slot.statistic_factor = forecast->factor(size);
  }
  if (plan.number_floats == 0) return;
  numbers.usual[ClientNumbers::kPull] = slot.rule.pull = pull_under(options.rule, slot.rule.pull);
  wave.numbers.resize(wave.slots.size() * plan.number_floats);
  ClientFacts facts{static_cast<double>(plan.work.step_count(size)), request.local.lr,
                    static_cast<double>(size)};
  if (options.rule.facts > kPlainFacts) facts.label_counts = label_counts(dataset_, examples);
  write_numbers(numbers, options.rule, facts, std::span(wave.numbers).last(plan.number_floats));
  if (!states_) return;
  slot.state = place_of_state(run, task.client.client);
  slot.next_state = states_->place_to_write(run, runs_[run].store->stage(task.client.client));
}

// The same batches as the client's usual turn has. A client whose own model diverges is dropped.
void Engine::train_own_models(Wave& usual) {
  Wave wave = usual;
  for (Slot& slot : wave.slots)
    slot.rule.pull = static_cast<float>(runs_[slot.run].options.rule.own_model_pull.value());
  workspace_->run(wave, own_model_executor_.get());
  for (size_t index = 0; index < wave.slots.size(); ++index) {
    if (is_faulty(wave.slots[index]))
      usual.slots[index].peaks[FindPeak::kUpdate] = std::bit_cast<uint32_t>(HUGE_VALF);
  }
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
  if (states_) states_->fill();
  if (own_model_executor_) train_own_models(started.wave);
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
  for (const Order& order : orders) model(order.run).upload_shared(runs_[order.run].options.rule.shared);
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
