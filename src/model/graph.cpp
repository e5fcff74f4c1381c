#include "model/graph.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "model/ops.h"

namespace covey {
namespace {

void require_indexable(const Shape& shape, const std::string& what) {
  if (element_count(shape) > kLargestTensor) {
    throw bad_input(fmt::format("model: {} would have shape {}, and the limit is {}", what, to_string(shape),
                                format_count(kLargestTensor, "value")),
                    "use smaller inputs, fewer classes or another model");
  }
}

}  // namespace

ValueId Graph::add_value(Value value) {
  require_indexable(value.shape, "an activation");
  if (value.image.empty()) value.image = value.shape.size() == 3 ? value.shape : Shape{value.width(), 1, 1};
  values_.push_back(std::move(value));
  return output();
}

ParameterId Graph::add_parameter(Parameter parameter) {
  require_indexable(parameter.shape, parameter.name);
  parameters_.push_back(std::move(parameter));
  return static_cast<ParameterId>(parameters_.size()) - 1;
}

void Graph::add_op(std::shared_ptr<const Op> op) {
  ensure(std::ranges::count(kOpKinds, op->kind()) == 1, "every op is listed in kOpKinds");
  ops_.push_back(std::move(op));
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += element_count(parameter.shape);
  return count;
}

}  // namespace covey
