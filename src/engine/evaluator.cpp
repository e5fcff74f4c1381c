#include "engine/evaluator.h"

#include <algorithm>

namespace covey {
namespace {

constexpr int kMostStepsPerWave = 8;

}  // namespace

Evaluator::Evaluator(Device& device, const Graph& graph, const Dataset& dataset, const WeightLayout& layout)
    : device_(device),
      examples_(dataset.test.count()),
      feed_(device, dataset, dataset.test),
      plan_(plan_evaluation(graph, std::min(device.evaluation_batch(), examples_), device.evaluation_bytes(),
                            kMostStepsPerWave, layout)) {}

Concurrency Evaluator::concurrency(int parallel) const {
  return device_.evaluation_concurrency(parallel, ceil_div(examples_, plan_.batch),
                                        Workspace::footprint(plan_, feed_).per_lane);
}

double Evaluator::bytes_needed(int parallel) const {
  return Workspace::footprint(plan_, feed_).bytes(concurrency(parallel));
}

void Evaluator::reserve(const DeviceModel& model, int parallel) {
  workspace_ = std::make_unique<Workspace>(device_, plan_, model, feed_, concurrency(parallel));
}

Metrics Evaluator::run() {
  const int even_share = round_up(ceil_div(int64_t{examples_}, workspace_->capacity()), plan_.batch);
  const int share = std::min(even_share, plan_.client_rows);
  Metrics total;
  for (int next = 0; next < examples_;) {
    Wave wave;
    while (next < examples_ && std::ssize(wave.slots) < workspace_->capacity()) {
      const int count = wave.add_client(std::min(share, examples_ - next), 1, plan_.batch).examples;
      for (int row = 0; row < count; ++row) wave.order.push_back(next++);
    }
    workspace_->run(wave);
    for (const Slot& slot : wave.slots) total += {slot.loss_sum, slot.correct, slot.seen};
  }
  return total;
}

}  // namespace covey
