#include "model/emitter.h"

#include <algorithm>

#include "base/error.h"
#include "model/strided_emit.h"

namespace covey {

Ref Step::add_buffer(int width, bool is_shared) {
  if (is_shared) shared_buffers.insert(static_cast<int>(buffer_widths.size()));
  buffer_widths.push_back(width);
  return {Space::Scratch, static_cast<int>(buffer_widths.size()) - 1};
}

Emitter::Emitter(const Graph& graph, Mode mode, const EmitOptions& options)
    : graph_(graph),
      mode_(mode),
      options_(options),
      values_(graph.value_count()),
      gradients_(graph.value_count()) {}

void Emitter::emit(Operation operation) {
  const auto run_once = []<class Kind>(Kind& op) {
    if constexpr (std::is_same_v<Kind, MaxPool> || std::is_same_v<Kind, MaxPoolGradient>) {
      op.windows.images.per = Extent::Per::Step;
    } else if constexpr (requires { op.images; }) {
      op.images = kEachStep;
    } else {
      return false;
    }
    return true;
  };
  if (is_shared_) ensure(std::visit(run_once, operation), "a shared op's instructions can run once");
  step_.instructions.emplace_back(operation, static_cast<int>(step_.layers.size()) - 1);
}

void Emitter::begin_op(const Op& op, const char* suffix) {
  begin_layer(op.layer + suffix);
  is_shared_ = graph_.value(op.output).is_shared && op.sharing != Op::Sharing::Joins;
}

Ref Emitter::value(ValueId id) {
  if (values_[id].space == Space::None) values_[id] = buffer_for(id);
  return values_[id];
}

Ref Emitter::add_buffer(int64_t width, bool is_shared) {
  require_indexable({width}, "a working array");
  return step_.add_buffer(static_cast<int>(width), is_shared);
}

Ref Emitter::gradient(ValueId id) {
  std::vector<Ref>& parts = gradients_[id];
  const int width = graph_.value(id).width();
  while (parts.size() > 1) {
    const Ref sum = buffer_for(id);
    Map map = make_map(Map::Function::Add, {width}, flat(sum, width), flat(parts.end()[-2], width),
                       flat(parts.back(), width));
    if (graph_.value(id).is_shared) map.images = kEachStep;
    emit(map);
    parts.pop_back();
    parts.back() = sum;
  }
  return parts.at(0);
}

Ref Emitter::new_gradient(ValueId id) {
  return gradients_[id].emplace_back(buffer_for(id));
}

Ref Emitter::weights(ParameterId id) {
  if (id == kNoParameter) return {};
  if (const std::optional<ValueId> source = graph_.parameter(id).source) return value(*source);
  if (const std::optional<Given>& given = graph_.parameter(id).given) {
    return Ref{given->space, given->like}.shifted(
        given->space == Space::Numbers ? options_.facts_offset : given->vector * options_.vector_floats);
  }
  const bool is_own = (training() || options_.own_weights) && !graph_.has_role(id, Parameter::Role::Frozen);
  return {is_own ? Space::Local : Space::Global, id};
}

Emitter::WeightGradient Emitter::weight_gradient(ParameterId id) {
  if (const std::optional<ValueId> source = graph_.parameter(id).source) return {new_gradient(*source)};
  return {{Space::Gradient, id}, !begun_.insert(id).second};
}

bool Emitter::needs_whole_gradient(ParameterId id) const {
  // Ops that share weights add to one gradient, of which the first must write all that the others do.
  const auto uses_it = [&](const auto& op) { return std::ranges::count(op->parameters, id) > 0; };
  return options_.whole_gradients || graph_.parameter(id).source ||
         std::ranges::count_if(graph_.ops(), uses_it) > 1;
}

void Emitter::sum_rows_into(ParameterId id, Ref shares, Extent rows) {
  if (!trains(id)) return;
  sum_rows(shares, rows, static_cast<int>(element_count(graph_.parameter(id).shape)), weight_gradient(id));
}

void Emitter::sum_rows(Ref shares, Extent rows, int columns, const WeightGradient& target) {
  emit(MatMul{.m = {1},
              .n = {columns},
              .k = rows,
              .a = {{Space::One}},
              .b = summed_down_columns(shares, columns),
              .out = target.ref,
              .out_stride = columns,
              .epilogue = epilogue_for(target)});
}

void Emitter::seed_gradient(ValueId loss) {
  if (!needs_gradient(loss)) return;
  Map seed = make_fill(new_gradient(loss), 1, 1);
  seed.images = kEachStep;
  emit(seed);
}

void Emitter::emit_backward(std::span<const Op* const> ops, ValueId first) {
  for (auto each = ops.rbegin(); each != ops.rend() && (*each)->output >= first; ++each) {
    const Op& op = **each;
    if (!needs_gradient(op.output) || gradients_[op.output].empty()) continue;
    begin_op(op, " backward");
    op.backward(*this);
    gradients_[op.output].clear();
    // Or each part's share would be held until the end.
    for (const ValueId input : op.inputs) {
      if (input < first && !gradients_[input].empty()) gradient(input);
    }
  }
}

void Emitter::emit_loss() {
  is_shared_ = false;
  if (graph_.loss() == Loss::InGraph) {
    const Objective& objective = graph_.objective();
    emit(AddTallies{{}, value(objective.tallies)});
    return seed_gradient(objective.loss);
  }
  const Value output = graph_.value(graph_.output());
  ensure(output.layout == Layout::row_major(output.shape), "the model's outputs are in order");
  const Ref outputs = value(graph_.output());
  const Ref gradient = training() ? new_gradient(graph_.output()) : Ref();
  if (graph_.loss() == Loss::CrossEntropy) return emit(CrossEntropy{outputs, gradient, output.width()});
  emit(TargetLoss{{}, graph_.loss() == Loss::BinaryCrossEntropy, output.width(), outputs, gradient});
}

void Emitter::keep_outputs() {
  const int width = graph_.value(graph_.output()).width();
  step_.outputs = {Space::Batch, add_buffer(width, false).id};
  emit(make_map(Map::Function::Copy, {width}, flat(step_.outputs, width),
                flat(value(graph_.output()), width)));
}

Step emit_step(const Graph& graph, Mode mode, const EmitOptions& options) {
  Emitter out(graph, mode, options);
  const Value input = graph.value(Graph::kInput);
  out.begin_layer("input");
  out.emit(Gather{out.value(Graph::kInput), input.width(), static_cast<int>(input.shape[0])});
  const std::vector<const Op*> ops = graph.needed_ops(out.training(), options.keeps_outputs);
  const std::vector<LossPart>& parts = graph.objective().earlier_parts;
  for (size_t index = 0; index < ops.size(); ++index) {
    out.begin_op(*ops[index], "");
    ops[index]->forward(out);
    if (const auto part = std::ranges::find(parts, ops[index]->output, &LossPart::loss);
        part != parts.end()) {
      out.seed_gradient(part->loss);
      out.emit_backward(std::span(ops).first(index + 1), part->first);
    }
  }
  out.begin_layer("loss");
  out.emit_loss();
  if (options.keeps_outputs) out.keep_outputs();
  out.emit_backward(ops, 0);
  return std::move(out.step_);
}

}  // namespace covey
