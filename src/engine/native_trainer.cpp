#include "engine/native_trainer.h"

#include "base/error.h"

namespace covey {

void NativeTrainer::train(const RoundRequest& request, const std::function<void(Updates&)>& take) {
  const Engine::Order order{run_, &request, &take};
  carry_out({&order, 1});
}

void NativeTrainer::train_together(std::span<const Assignment> assignments) {
  std::vector<Engine::Order> orders;
  for (const Assignment& assignment : assignments) {
    const auto* peer = dynamic_cast<const NativeTrainer*>(assignment.trainer);
    ensure(peer != nullptr && peer->engine_ == engine_, "runs that train together share an engine");
    orders.push_back({peer->run_, assignment.request, &assignment.take, assignment.forecast});
  }
  carry_out(orders);
}

std::optional<Score> NativeTrainer::evaluate() {
  if (!engine_->evaluates(run_)) return std::nullopt;
  return engine_->score_of(engine_->evaluate_share(run_));
}

Score score_weights(Device& device, const Graph& graph, const Dataset& dataset, const Tensors& weights) {
  const WeightLayout layout(graph.parameters(), std::vector<bool>(graph.parameters().size()));
  const auto arrays = std::make_shared<ModelArrays>(device, layout, 1);
  DeviceModel(device, arrays, 0, {}, 1).restore({weights, {}});
  Evaluator evaluator(device, graph, dataset, layout, {});
  evaluator.reserve(*arrays, device.most_parallel(1));
  return evaluator.score_of(evaluator.run(0));
}

}  // namespace covey
