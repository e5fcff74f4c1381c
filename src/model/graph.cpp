#include "model/graph.h"

#include <algorithm>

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

Graph::Graph(const Shape& input_shape) {
  require_indexable(input_shape, "the input");
  values_.push_back({input_shape, input_shape.size() == 3 ? Layout::channels_last(input_shape)
                                                          : Layout::row_major(input_shape)});
}

ParameterId Graph::add_parameter(Parameter parameter) {
  if (parameter.role != Parameter::Role::OnHost) require_indexable(parameter.shape, parameter.name);
  parameters_.push_back(std::move(parameter));
  return static_cast<ParameterId>(parameters_.size()) - 1;
}

ValueId Graph::add_op(std::string_view kind, std::shared_ptr<Op> op, const Shape& shape,
                      const Layout& layout) {
  ensure(std::ranges::count(kOpKinds, kind) == 1, "every op is listed in kOpKinds");
  require_indexable(shape, "an activation");
  const bool depends =
      std::ranges::any_of(op->inputs, [&](ValueId id) { return values_[id].depends_on_weights; }) ||
      std::ranges::any_of(op->parameters,
                          [&](ParameterId id) { return has_role(id, Parameter::Role::Trained); });
  op->kind = kind;
  op->layer = layer_of(*op);
  op->output = output_ = value_count();
  values_.push_back({shape, layout, depends && op->passes_gradient});
  ops_.push_back(std::move(op));
  return output_;
}

std::string Graph::layer_of(const Op& op) const {
  if (!layer_.empty()) return layer_;
  if (op.parameters.empty() || op.parameters.front() == kNoParameter) return std::string(op.kind);
  const std::string& name = parameters_[op.parameters.front()].name;
  return name.substr(0, name.rfind('.'));
}

bool Graph::demand_layout(ParameterId id, const Layout& layout) {
  if (id == kNoParameter) return true;
  if (!parameters_[id].demanded_layout) parameters_[id].demanded_layout = layout;
  return parameters_[id].layout() == layout;
}

void Graph::finish(ValueId output, Loss loss) {
  output_ = output;
  loss_ = loss;
  std::vector<bool> needed(values_.size());
  std::vector<bool> has_gradient(values_.size());
  std::vector<bool> reached(parameters_.size());
  needed[output] = has_gradient[output] = true;
  for (size_t left = ops_.size(); left > 0; --left) {
    const Op& op = *ops_[left - 1];
    if (std::ranges::any_of(op.parameters,
                            [&](ParameterId id) { return has_role(id, Parameter::Role::Statistic); })) {
      needed[op.output] = true;
    }
    if (!needed[op.output]) continue;
    for (const ValueId input : op.inputs) needed[input] = true;
    if (!has_gradient[op.output] || !op.passes_gradient) continue;
    for (const ValueId input : op.inputs) has_gradient[input] = true;
    for (const ParameterId id : op.parameters) {
      if (id != kNoParameter) reached[id] = true;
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

}  // namespace covey
