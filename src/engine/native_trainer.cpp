#include "engine/native_trainer.h"

#include <array>
#include <cmath>

#include "base/clock.h"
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

ClientReply NativeTrainer::train_client(const RoundRequest& request, const StoredTensors& global,
                                        const Standing& /*standing*/) {
  const Stopwatch watch;
  model().restore({load(global)});
  ClientReply reply;
  train(request, [&](Updates& updates) {
    reply.report = updates.reports().front();
    updates.add_to_sum(std::array{UpdateFactor{reply.report.fault.empty() ? 1.0F : 0.0F}});
  });
  // A step along its own update alone gives the client's weights, with its counters and statistics.
  model().step({}, 1);
  if (!reply_file_) reply_file_ = memory_file("covey-reply");
  reply.weights = store(model().save().weights, reply_file_.get());
  const DeviceUsage device = engine_->usage();
  Placement& placement = reply.report.placement.emplace(
      Placement{.used_gpu = device.kind == "cuda", .seconds = watch.seconds()});
  if (device.uuid) {
    placement.gpus = {*device.uuid};
    placement.peak_memory_bytes = device.peak_memory_bytes;
  }
  return reply;
}

// An engine with one client has only that client's test data.
ClientReport NativeTrainer::score_client(int /*client*/, int /*round*/, const StoredTensors& global,
                                         const Standing& /*standing*/) {
  model().restore({load(global)});
  ClientReport report;
  report.train = evaluate().value_or(Score());
  if (!std::isfinite(report.train.loss_sum)) report.fault = "its test loss is not finite";
  return report;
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
