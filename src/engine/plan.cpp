#include "engine/plan.h"

#include <algorithm>

#include "base/error.h"
#include "engine/client_programs.h"
#include "engine/passes/passes.h"
#include "engine/private_rows.h"

namespace covey {
namespace {

int largest_batch(const Step& step) {
  int widest = 1;
  for (int id = 0; id < std::ssize(step.buffer_widths); ++id) {
    if (!step.shared_buffers.contains(id)) widest = std::max(widest, step.buffer_widths[id]);
  }
  return static_cast<int>(kLargestTensor / widest);
}

void fuse_into_products(Step& step, const DeviceTraits& device) {
  const Switches& switches = device.switches;
  if (switches.on(Feature::Activations)) fuse_activations(step);
  if (switches.on(Feature::Pools)) fuse_pools(step, device);
  if (switches.on(Feature::Activations)) fuse_activations(step);
  if (switches.on(Feature::Dropout)) fuse_dropouts(step);
}

void fuse_elementwise(Plan& plan) {
  if (plan.switches.on(Feature::Chains)) fuse_chains(plan.step);
  if (plan.switches.on(Feature::Hoisting)) hoist_constants(plan);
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
  plan.begin.emplace_back(StartClient{
      global, local, {Space::Velocity, kAllParameters}, {Space::Variance, kAllParameters}, stored});
  plan.end.emplace_back(FindPeak{FindPeak::kUpdate, local, global, {static_cast<int>(stored)}});
  plan.combine.emplace_back(SumUpdates{{Space::Sum, kAllParameters},
                                       global,
                                       local,
                                       stored,
                                       plan.weights.changing_floats(),
                                       plan.weights.statistic_floats()});
}

// Measures the stored weights that are trained: their gradient at each step, or their update at the end.
void add_norm(Plan& plan, bool of_gradient) {
  const auto first = static_cast<int>(plan.weights.statistic_floats());
  const Extent when = of_gradient ? kEachStep : Extent();
  PartSquares squares{{},
                      when,
                      static_cast<int>(plan.weights.stored_floats()) - first,
                      of_gradient ? Ref{Space::Gradient, kAllParameters, first} : Ref(),
                      {Space::Local, kAllParameters, first},
                      {of_gradient ? plan.anchor() : Space::Global, kAllParameters, first},
                      {}};
  squares.parts = plan.step.add_buffer(ceil_div(squares.part_count(), plan.batch));
  Program& program = of_gradient ? plan.step.instructions : plan.end;
  program.emplace_back(squares);
  program.emplace_back(FinishNorm{{}, when, squares.part_count(), squares.parts});
}

void add_descent(Plan& plan, ParameterId id, int64_t first, int64_t end) {
  const auto in = [&](Space space) { return Ref{space, id}.shifted(first); };
  plan.step.instructions.emplace_back(Descend{{},
                                              static_cast<int>(end - first),
                                              in(plan.clips_examples ? Space::Total : Space::Gradient),
                                              in(Space::Local),
                                              in(plan.anchor()),
                                              in(Space::Velocity),
                                              in(Space::Variance),
                                              plan.clips_examples ? kEachBatch : kEachStep});
  plan.stores_gradients = true;
}

// For the first batch, and after each for the next.
void add_noise(Plan& plan) {
  StartTotal start{{},
                   {},
                   static_cast<int>(plan.total_floats()),
                   {Space::Numbers, kAllParameters},
                   {Space::Total, kAllParameters}};
  plan.begin.emplace_back(start);
  start.when = kEachBatch;
  plan.step.instructions.emplace_back(start);
  plan.number_floats = round_up(kFirstCoefficient, kAlignedFloats);
}

void check_work(const LocalWork& work, int examples) {
  if (work.most_rows(examples) > kLargestTensor) {
    const char* key = work.steps != 0 ? "local.steps" : "local.epochs";
    throw bad_input(fmt::format("{}: a client would train on {} examples in a round, and the limit is {}",
                                key, work.most_rows(examples), kLargestTensor),
                    fmt::format("lower {}", key));
  }
  if (std::min(work.batch, examples) < work.least_batch) {
    throw bad_input("every batch would have one example, and so one value for each channel of a BatchNorm",
                    "raise local.batch, give the clients more examples, or use GroupNorm or LayerNorm");
  }
}

// With its sizes and settings, and no instructions yet.
Plan outline_of(const Graph& graph, const TrainingOptions& options) {
  check_work(options.work, options.client_examples);
  Plan plan;
  plan.work = options.work;
  plan.work.batch = std::min(options.work.batch, options.client_examples);
  plan.clips_examples = options.clips_examples;
  plan.batch = plan.work.batch;
  ensure(plan.batch <= graph.most_batch().value_or(plan.batch), "the loss has room for a batch");
  const int64_t rows = plan.work.most_rows(options.client_examples);
  plan.client_rows =
      static_cast<int>(plan.clips_examples ? std::min(most_private_rows(rows), kLargestTensor) : rows);
  plan.client_examples = std::min(options.client_examples, plan.client_rows);
  plan.moments = options.adam ? 2 : options.momentum ? 1 : 0;
  plan.runs = options.runs;
  plan.switches = options.device.switches;
  plan.measures_updates = options.measures_updates;
  plan.has_anchor = !options.rule.offset.empty() ||
                    (options.pulls && std::ranges::any_of(graph.parameters(), &Parameter::is_personal));
  return plan;
}

EmitOptions emit_options(const Graph& graph, const TrainingOptions& options, bool steps_at_end) {
  // A product steps only the weights whose gradient it makes, and decay or an offset must reach them all.
  return {
      .whole_gradients =
          (options.decays || options.rule.own_model_pull || !options.rule.offset.empty()) && !steps_at_end,
      .vector_floats =
          WeightLayout(graph.parameters(), std::vector<bool>(graph.parameters().size())).changing_floats(),
      .facts_offset = facts_offset(options.rule)};
}

WeightLayout choose_layout(Plan& plan, const Graph& graph, const TrainingOptions& options) {
  if (options.layout != nullptr) return options.layout->unfactored();
  const bool may_factor =
      plan.switches.on(Feature::Factoring) && options.rule.is_plain() && !graph.reads_other_weights();
  return {graph.parameters(),
          factor_dense_layers(plan, graph.parameters(), may_factor ? options.factor_dense : false)};
}

}  // namespace

void for_each_ref(Instruction& instruction, const std::function<void(Ref&)>& visit) {
  std::visit([&](auto& alternative) { visit_refs(alternative, std::cref(visit)); }, instruction);
}

void for_each_read(Instruction instruction, const std::function<void(const Ref&)>& visit) {
  std::visit(
      [&](auto& op) {
        op.reads([&](const Ref& ref) {
          if (ref.space != Space::None) visit(ref);
        });
      },
      instruction);
}

void for_each_write(Instruction instruction, const std::function<void(const Ref&)>& visit) {
  std::visit(
      [&](auto& op) {
        op.writes([&](const Ref& ref) {
          if (ref.space != Space::None) visit(ref);
        });
      },
      instruction);
}

std::vector<std::vector<size_t>> users_of_buffers(Step& step) {
  std::vector<std::vector<size_t>> users(step.buffer_widths.size());
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    for_each_ref(step.instructions[position], [&](const Ref& ref) {
      if (ref.space == Space::Scratch) users[ref.id].push_back(position);
    });
  }
  return users;
}

Program aimed_at(const WaveShare& wave, Program combine) {
  for (Instruction& instruction : combine) {
    for_each_ref(instruction, [&](Ref& ref) {
      if (ref.space == Space::Wave) ref.base += wave.first_row * ref.stride;
      if (ref.space == Space::Global) ref.base += wave.run * std::exchange(ref.stride, 0);
      if (ref.space == Space::Sum) ref.base += wave.sum * std::exchange(ref.stride, 0);
    });
  }
  return combine;
}

void Plan::for_each_ref(const std::function<void(Ref&)>& visit) {
  for (Program* program : {&begin, &step.instructions, &end, &combine}) {
    for (Instruction& instruction : *program) covey::for_each_ref(instruction, visit);
  }
}

Plan plan_training(const Graph& graph, const TrainingOptions& options) {
  Plan plan = outline_of(graph, options);
  const Switches& switches = plan.switches;
  plan.combine.emplace_back(SettleFactors{});
  // Only plain SGD can step a tensor as soon as its gradient is known.
  const bool steps_at_end =
      options.adam || options.clips || plan.clips_examples || !switches.on(Feature::Descents);
  plan.step = emit_step(graph, Mode::Training, emit_options(graph, options, steps_at_end));
  if (plan.clips_examples) plan.batch = std::min(private_step_rows(plan, graph), largest_batch(plan.step));
  if (plan.batch > largest_batch(plan.step)) {
    throw bad_input(
        fmt::format("local.batch: {} examples at once is more than this model allows", plan.batch),
        fmt::format("set local.batch to at most {}", largest_batch(plan.step)));
  }
  fuse_into_products(plan.step, options.device);
  const std::vector<ParameterId> unfused =
      steps_at_end ? std::vector<ParameterId>() : fuse_descents(plan.step, plan.anchor());
  if (!plan.clips_examples) plan.weights = choose_layout(plan, graph, options);
  if (switches.on(Feature::ShortSums)) defer_short_sums(plan.step, plan.batch);
  if (switches.on(Feature::ImageStages)) defer_folds(plan.step);
  // Only now, since it reads every gradient, and those passes move some to the end.
  if (plan.clips_examples) plan.weights = clip_examples(plan, graph.parameters());
  fuse_elementwise(plan);
  add_stored_weights(plan);
  for (const ParameterId id : unfused) add_descent(plan, id, 0, padded_floats(graph.parameters()[id]));
  if (options.clips) add_norm(plan, true);
  if (steps_at_end) {
    add_descent(plan, kAllParameters, plan.weights.statistic_floats(), plan.weights.stored_floats());
  }
  if (plan.clips_examples) add_noise(plan);
  add_client_programs(plan, options.rule);
  if (options.measures_updates) add_norm(plan, false);
  if (plan.runs == 1 && switches.on(Feature::Stacking)) stack_shared_products(plan.step);
  place_buffers(plan);
  return plan;
}

Plan plan_evaluation(const Graph& graph, int batch, int64_t most_bytes, int steps,
                     const WeightLayout& weights, const DeviceTraits& device, const EmitOptions& options) {
  Plan plan;
  plan.mode = Mode::Evaluation;
  plan.step = emit_step(graph, Mode::Evaluation, options);
  plan.weights = options.own_weights ? weights.unfactored() : weights;
  plan.switches = device.switches;
  fuse_into_products(plan.step, device);
  fuse_elementwise(plan);
  if (plan.switches.on(Feature::Stacking)) stack_shared_products(plan.step);
  for (plan.batch = batch;; plan.batch /= 2) {
    place_buffers(plan);
    const int64_t floats = plan.scratch_floats + plan.kept_width * plan.batch;
    if (plan.batch == 1 || graph.most_batch() || floats * int64_t{sizeof(float)} <= most_bytes) break;
  }
  if (plan.kept_width * plan.batch * steps * int64_t{sizeof(float)} > most_bytes / 8) steps = 1;
  plan.client_examples = plan.client_rows = plan.batch * steps;
  return plan;
}

Plan plan_copying(const WeightLayout& weights) {
  Plan plan;
  plan.batch = 1;
  plan.weights = weights.unfactored();
  add_stored_weights(plan);
  plan.end.clear();
  plan.combine.clear();
  return plan;
}

}  // namespace covey
