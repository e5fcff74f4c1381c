#include "model/graph.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/units.h"
#include "model/ops.h"

namespace covey {

void require_indexable(const Shape& shape, const std::string& what) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) {
    throw bad_input(fmt::format("model: {} would have shape {}, which is empty", what, to_string(shape)),
                    "use larger inputs or another model");
  }
  if (element_count(shape) > kLargestTensor) {
    throw bad_input(fmt::format("model: {} would have shape {}, and the limit is {}", what, to_string(shape),
                                format_count(kLargestTensor, "value")),
                    "use smaller inputs, fewer classes or another model");
  }
}

bool Parameter::matches(const std::string& pattern) const {
  const auto fits = [&](const std::string& each) { return fnmatch(pattern.c_str(), each.c_str(), 0) == 0; };
  return constant.empty() && (fits(name) || std::ranges::any_of(aliases, fits));
}

Graph::Graph(const Shape& input_shape, std::vector<std::string> frozen) : frozen_(std::move(frozen)) {
  require_indexable(input_shape, "the input");
  std::vector<int> order(input_shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() >= 3) std::rotate(order.begin(), order.begin() + 1, order.end());
  values_.push_back({input_shape, Layout::in_order(input_shape, order)});
}

ParameterId Graph::add_parameter(Parameter parameter) {
  if (replayed_ && parameter.constant.empty()) {
    const ParameterId id = find_parameter(parameter.name).value();
    return has_role(id, Parameter::Role::Trained)
               ? add_given({replayed_->space, replayed_->vector, id}, parameter.shape)
               : id;
  }
  if (parameter.role != Parameter::Role::OnHost) require_indexable(parameter.shape, parameter.name);
  for (const std::string& pattern : frozen_) {
    if (parameter.role == Parameter::Role::Trained && parameter.matches(pattern))
      parameter.role = Parameter::Role::Frozen;
  }
  constant_count_ += std::ssize(parameter.constant);
  parameters_.push_back(std::move(parameter));
  return static_cast<ParameterId>(parameters_.size()) - 1;
}

ParameterId Graph::add_constant(const Shape& shape, std::vector<float> values) {
  // No file holds them, so a small graph could otherwise fill the memory.
  constexpr int64_t kMostConstants = int64_t{1} << 26;
  if (constant_count_ + std::ssize(values) > kMostConstants) {
    throw bad_input(fmt::format("model: its constants and tables would pass the limit of {}",
                                format_count(kMostConstants, "value")),
                    "register large constants as buffers, or resample shorter axes");
  }
  return add_parameter(
      {.name = "a constant", .shape = shape, .role = Parameter::Role::Frozen, .constant = std::move(values)});
}

ParameterId Graph::add_computed(ValueId source) {
  ensure(values_[source].is_shared, "weights are the same for every example");
  computed_.push_back(
      {.name = "computed weights",
       .shape = values_[source].shape,
       .role = values_[source].depends_on_weights ? Parameter::Role::Trained : Parameter::Role::Frozen,
       .source = source});
  return kFirstComputed + static_cast<ParameterId>(computed_.size()) - 1;
}

ParameterId Graph::add_given(const Given& given, const Shape& shape) {
  Parameter added{
      .name = "the client's facts", .shape = shape, .role = Parameter::Role::Frozen, .given = given};
  if (given.like != kAllParameters) {
    Parameter& like = parameters_[given.like];
    added.name = like.name;
    added.demanded_layout = like.demanded_layout = like.layout();
  }
  computed_.push_back(std::move(added));
  return kFirstComputed + static_cast<ParameterId>(computed_.size()) - 1;
}

bool Graph::reads_other_weights() const {
  return std::ranges::any_of(
      computed_, [](const Parameter& each) { return each.given && each.given->like != kAllParameters; });
}

void Graph::begin_replay(ValueId input, Space space, int vector) {
  output_ = input;
  replayed_ = Given{space, vector};
}

std::optional<ParameterId> Graph::find_parameter(const std::string& name) const {
  const auto found = std::ranges::find_if(
      parameters_, [&](const Parameter& each) { return each.name == name && each.constant.empty(); });
  return found != parameters_.end() ? std::optional(static_cast<ParameterId>(found - parameters_.begin()))
                                    : std::nullopt;
}

// Returns whether the op's output is shared.
bool Graph::settle_sharing(Op& op) {
  using Sharing = Op::Sharing;
  if (op.sharing == Sharing::Spreads) return false;
  const bool all_are = std::ranges::all_of(op.inputs, [&](ValueId id) { return values_[id].is_shared; });
  if (op.sharing == Sharing::Mixed || (op.sharing == Sharing::IfAllAre && all_are)) return all_are;
  for (ValueId& input : op.inputs) input = for_each_example(*this, input);
  return op.sharing == Sharing::Joins;
}

ValueId Graph::add_op(std::string_view kind, std::shared_ptr<Op> op, const Shape& shape,
                      const Layout& layout) {
  ensure(std::ranges::count(kOpKinds, kind) == 1, "every op is listed in kOpKinds");
  require_indexable(shape, "an activation");
  const bool is_shared = settle_sharing(*op);
  for (const ParameterId id : op->parameters) {
    if (id < kFirstComputed || parameter(id).given) continue;
    Parameter& computed = parameter(id);
    computed.source = op->inputs.emplace_back(arrange(*this, computed.source.value(), computed.layout()));
  }
  const bool depends =
      std::ranges::any_of(op->inputs, [&](ValueId id) { return values_[id].depends_on_weights; }) ||
      std::ranges::any_of(op->parameters,
                          [&](ParameterId id) { return has_role(id, Parameter::Role::Trained); });
  op->kind = kind;
  op->layer = layer_of(*op);
  op->output = output_ = value_count();
  values_.push_back({shape, layout, depends && op->passes_gradient, is_shared});
  ops_.push_back(std::move(op));
  return output_;
}

std::string Graph::layer_of(const Op& op) const {
  if (!layer_.empty()) return layer_;
  if (op.parameters.empty() || op.parameters.front() == kNoParameter) return std::string(op.kind);
  const std::string& name = parameter(op.parameters.front()).name;
  return name.substr(0, name.rfind('.'));
}

bool Graph::demand_layout(ParameterId id, const Layout& layout) {
  if (id == kNoParameter) return true;
  if (!parameter(id).demanded_layout) parameter(id).demanded_layout = layout;
  return parameter(id).layout() == layout;
}

void Graph::finish(ValueId output, Loss loss) {
  output_ = for_each_example(*this, output);
  loss_ = loss;
  prune();
}

void Graph::finish(ValueId output, const Objective& objective) {
  output_ = arrange(*this, for_each_example(*this, output), Layout::row_major(value(output).shape));
  loss_ = Loss::InGraph;
  objective_ = objective;
  prune();
}

const DenseCall* Graph::dense_call(ValueId output) const {
  const auto found = dense_calls_.find(output);
  return found != dense_calls_.end() ? &found->second : nullptr;
}

std::vector<ValueId> Graph::differentiated() const {
  std::vector<ValueId> terms{loss_ == Loss::InGraph ? objective_.loss : output_};
  for (const LossPart& part : objective_.earlier_parts) terms.push_back(part.loss);
  return terms;
}

std::vector<const Op*> Graph::needed_ops(bool in_training, bool with_output) const {
  std::vector<bool> needed(values_.size());
  needed[output_] = with_output;
  needed[loss_ == Loss::InGraph ? objective_.tallies : output_] = true;
  for (const ValueId term : differentiated()) needed[term] = needed[term] || in_training;
  std::vector<const Op*> found;
  for (size_t index = ops_.size(); index-- > 0;) {
    const Op& op = *ops_[index];
    if (!needed[op.output] && !(in_training && op.updates_state)) continue;
    found.push_back(&op);
    for (const ValueId input : op.inputs_for(in_training)) needed[input] = true;
  }
  std::ranges::reverse(found);
  return found;
}

void Graph::prune() {
  std::vector<bool> needed(values_.size());
  std::vector<bool> has_gradient(values_.size());
  std::vector<bool> reached(parameters_.size());
  for (const Op* op : needed_ops(false, true)) needed[op->output] = true;
  for (const ValueId term : differentiated()) has_gradient[term] = true;
  const std::vector<const Op*> trained = needed_ops(true);
  for (size_t index = trained.size(); index-- > 0;) {
    const Op& op = *trained[index];
    needed[op.output] = true;
    if (!has_gradient[op.output] || !op.passes_gradient) continue;
    for (const ValueId input : op.inputs_for(true)) has_gradient[input] = true;
    for (const ParameterId id : op.parameters) {
      if (id != kNoParameter && id < kFirstComputed) reached[id] = true;
    }
  }
  std::erase_if(ops_, [&](const auto& op) { return !needed[op->output]; });
  for (ParameterId id = 0; id < std::ssize(parameters_); ++id) {
    if (!reached[id] && has_role(id, Parameter::Role::Trained)) {
      parameters_[id].role = Parameter::Role::Frozen;
    }
  }
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) {
    if (parameter.role == Parameter::Role::Trained) count += element_count(parameter.shape);
  }
  return count;
}

int Graph::least_batch() const {
  int least = 1;
  for (const auto& op : ops_) least = std::max(least, op->least_batch);
  return least;
}

int Graph::dropouts() const {
  int count = 0;
  for (const auto& op : ops_) count += op->dropouts;
  return count;
}

}  // namespace covey
