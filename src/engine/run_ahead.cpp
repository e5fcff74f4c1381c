// The part of the engine that keeps a GPU busy between rounds. A round's sum, the server's step and the next
// round's training are all queued before the host reads the round's reports. Training changes no global
// weight, so a round that is started and then not wanted is simply dropped.
#include <algorithm>

#include "engine/engine.h"

namespace covey {

bool Engine::can_run_ahead(std::span<const Order> orders) const {
  size_t tasks = 0;
  for (const Order& order : orders) {
    if (order.forecast == nullptr || order.request->tasks.empty()) return false;
    tasks += order.request->tasks.size();
    // A signal can cut a longer client short, and the server must not step along that.
    const auto is_long = [&](const ClientTask& task) {
      return workspace_->plan().work.step_count(clients(order.run).size(task.client)) > kStepsBetweenWaits;
    };
    if (std::ranges::any_of(order.request->tasks, is_long)) return false;
  }
  return runs_ahead() && workspace_->plan().number_floats == 0 && tasks > 0 &&
         std::cmp_less_equal(tasks, wave_size());
}

std::vector<Engine::RoundAhead::Basis> Engine::bases_of(std::span<const Order> orders) const {
  std::vector<RoundAhead::Basis> bases;
  for (const Order& order : orders) {
    bases.push_back(
        {order.run, runs_[order.run].model->version(), order.forecast->weighs_by_examples, *order.request});
  }
  return bases;
}

void Engine::train_ahead(std::span<const Order> orders, std::optional<RoundAhead> ahead) {
  const std::vector<Task> tasks = tasks_of(orders);
  StartedWave started =
      ahead && ahead->bases == bases_of(orders) ? std::move(ahead->started) : start_wave(tasks);
  const std::function<void()> finish_reading = workspace_->start_reading(started.wave);
  auto all = updates_of(tasks, started);
  for (auto& [order, updates] : all) updates.sum_and_step_ahead(order->forecast->rule);
  start_next_round(orders);
  finish_reading();
  for (auto& [order, updates] : all) {
    updates.read_reports();
    (*order->take)(updates);
  }
}

void Engine::start_next_round(std::span<const Order> orders) {
  std::vector<Order> next;
  for (const Order& order : orders) {
    if (!order.forecast->next) return;
    next.push_back({order.run, &*order.forecast->next, nullptr, order.forecast});
  }
  if (can_run_ahead(next)) ahead_ = RoundAhead{bases_of(next), start_wave(tasks_of(next))};
}

}  // namespace covey
