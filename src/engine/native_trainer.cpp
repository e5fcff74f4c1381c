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

Evaluation NativeTrainer::evaluate() {
  const auto score_of = [&](ScoredPart part) {
    const ScoredSplit* split = engine_->split(run_, part);
    return split != nullptr ? split->score(engine_->wanted(run_), tally(part)) : std::nullopt;
  };
  return {score_of(ScoredPart::Test), score_of(ScoredPart::Validation)};
}

void NativeTrainer::take_global(const StoredTensors& global) {
  model().restore({load({global.descriptor, without_sent_state(global.tensors)})});
  model().server_state() = load({global.descriptor, with_prefix_removed(global.tensors, kSentStatePrefix)});
}

ClientReply NativeTrainer::train_client(const RoundRequest& request, const StoredTensors& global,
                                        const Standing& /*standing*/) {
  const Stopwatch watch;
  take_global(global);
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
ClientEvaluation NativeTrainer::score_client(int /*client*/, int /*round*/, const StoredTensors& global,
                                             const Standing& /*standing*/) {
  take_global(global);
  const auto total_of = [&](ScoredPart part) {
    Tallies total;
    if (engine_->split(run_, part) == nullptr) return total;
    for (const Tallies& group : tally(part)) total += group;
    return total;
  };
  const Tallies test = total_of(ScoredPart::Test);
  ClientEvaluation result{
      {.train = test.metrics, .fault = ""}, test.predictions, total_of(ScoredPart::Validation)};
  if (!std::isfinite(test.metrics.loss_sum + result.validation.metrics.loss_sum))
    result.report.fault = "its test loss is not finite";
  return result;
}

Score score_weights(Device& device, const Graph& graph, const Dataset& dataset, const Tensors& weights,
                    const Scoring& scoring) {
  const WeightLayout layout(graph.parameters(), std::vector<bool>(graph.parameters().size()));
  const auto arrays = std::make_shared<ModelArrays>(device, layout, 1);
  DeviceModel(device, arrays, 0, {}, 1).restore({weights, {}});
  const ScoredSplit split = ScoredSplit::of_test(dataset, {}, {});
  Evaluator evaluator(device, graph, dataset.test, Feed(device, dataset, dataset.test), layout,
                      split.largest_group(), scoring);
  evaluator.reserve({*arrays}, evaluator.concurrency(device.most_parallel(1), split.groups()));
  return split.score(scoring.wanted, evaluator.run(0, split.groups())).value();
}

}  // namespace covey
