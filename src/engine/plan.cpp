#include "engine/plan.h"

#include <algorithm>

#include "base/error.h"
#include "engine/passes/passes.h"

namespace covey {
namespace {

int largest_batch(const Step& step) {
  return static_cast<int>(kLargestTensor / std::ranges::max(step.buffer_widths));
}

// Adds the handling of the weights that each client stores.
void add_stored_weights(Plan& plan) {
  const int64_t stored = plan.weights.stored_floats();
  if (stored > kLargestTensor) {
    throw bad_input(
        fmt::format("model: each client would store {} weights, and the limit is {}", stored, kLargestTensor),
        "use smaller inputs, fewer classes or another model");
  }
  const Ref global{Space::Global, kAllParameters};
  const Ref local{Space::Local, kAllParameters};
  plan.begin.emplace_back(StartClient{global, local, {Space::Velocity, kAllParameters}, stored});
  plan.end.emplace_back(FindPeak{FindPeak::kUpdate, local, global, {static_cast<int>(stored)}});
  plan.combine.emplace_back(
      SumUpdates{{Space::Sum, kAllParameters}, global, local, stored, plan.weights.total_floats()});
}

}  // namespace

void for_each_ref(Instruction& instruction, const std::function<void(Ref&)>& visit) {
  std::visit([&](auto& alternative) { alternative.refs(std::cref(visit)); }, instruction);
}

void Plan::for_each_ref(const std::function<void(Ref&)>& visit) {
  for (Program* program : {&begin, &step.instructions, &end, &combine}) {
    for (Instruction& instruction : *program) covey::for_each_ref(instruction, visit);
  }
}

Plan plan_training(const Graph& graph, const TrainingOptions& options) {
  if (int64_t{options.client_examples} * options.epochs > kLargestTensor) {
    throw bad_input(fmt::format("local.epochs: {} passes over {} examples is more than the {} that one "
                                "client can train on in a round",
                                options.epochs, options.client_examples, kLargestTensor),
                    "lower local.epochs");
  }
  Plan plan;
  plan.batch = std::min(options.batch, options.client_examples);
  plan.client_examples = options.client_examples;
  plan.client_rows = options.client_examples * options.epochs;
  plan.has_velocity = options.momentum;
  plan.step = emit_step(graph, Mode::Training);
  if (plan.batch > largest_batch(plan.step)) {
    throw bad_input(
        fmt::format("local.batch: {} examples at once is more than this model allows", plan.batch),
        fmt::format("set local.batch to at most {}", largest_batch(plan.step)));
  }
  fuse_activations(plan.step);
  plan.weights = WeightLayout(graph.parameters(),
                              factor_dense_layers(plan, graph.parameters().size(), options.factor_dense));
  add_stored_weights(plan);
  stack_shared_products(plan.step);
  place_buffers(plan);
  return plan;
}

Plan plan_evaluation(const Graph& graph, int batch, int64_t most_bytes, int steps,
                     const WeightLayout& weights) {
  Plan plan;
  plan.mode = Mode::Evaluation;
  plan.step = emit_step(graph, Mode::Evaluation);
  plan.weights = weights;
  fuse_activations(plan.step);
  stack_shared_products(plan.step);
  for (plan.batch = batch;; plan.batch /= 2) {
    place_buffers(plan);
    if (plan.batch == 1 || plan.scratch_floats * int64_t{sizeof(float)} <= most_bytes) break;
  }
  plan.client_examples = plan.client_rows = plan.batch * steps;
  return plan;
}

}  // namespace covey
