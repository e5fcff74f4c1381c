// A model as a graph of ops. Shapes are those of one example; the batch and client axes are implied.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/shape.h"

namespace covey {

class Emitter;

using ValueId = int;
using ParameterId = int;

struct Value {
  Shape shape;  // [features] or [channels, height, width], as PyTorch has it

  // The [channels, height, width] that the elements are stored as, channels last. A flattened image keeps
  // its own, so flattening moves nothing: the next layer's weights are reordered instead.
  Shape image = {};

  bool depends_on_weights = false;  // if not, it needs no gradient

  int width() const { return static_cast<int>(element_count(shape)); }
};

// Any tensor of the model's state.
struct Parameter {
  enum class Role {
    Trained,
    Frozen,     // a parameter that needs no gradient, or a buffer that nothing changes
    Statistic,  // a buffer that training changes, such as BatchNorm's running mean
  };

  std::string name;
  Shape shape;  // as PyTorch has it

  // Kernels keep the tensor reshaped to `axes` and permuted by `order`.
  Shape axes;
  std::vector<int> order;

  // Of the layer, for initialisers.
  int64_t fan_in = 0;
  int64_t fan_out = 0;
  bool is_bias = false;

  Role role = Role::Trained;
};

// One node. It holds its own inputs, outputs and settings, and knows its gradient.
class Op {
 public:
  virtual ~Op() = default;

  // Its name in `kOpKinds`.
  virtual std::string_view kind() const = 0;

  virtual void forward(Emitter& out) const = 0;

  // Weights change in place, so an input's gradient must be emitted before the weights that it reads descend.
  virtual void backward(Emitter& out) const = 0;
};

class Graph {
 public:
  static constexpr ValueId kInput = 0;

  explicit Graph(const Shape& input_shape) { add_value({input_shape}); }

  // Both throw bad input if the tensor is too large for the kernels' 32-bit indices.
  // A value with no `image` is stored as its shape implies.
  ValueId add_value(Value value);
  ParameterId add_parameter(Parameter parameter);

  // Ops are added in the order that they run.
  void add_op(std::shared_ptr<const Op> op);

  Value value(ValueId id) const { return values_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }

  // The value added last: one logit for each class.
  ValueId output() const { return value_count() - 1; }

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<std::shared_ptr<const Op>>& ops() const { return ops_; }
  int64_t parameter_count() const;

 private:
  std::vector<Value> values_;
  std::vector<Parameter> parameters_;
  std::vector<std::shared_ptr<const Op>> ops_;
};

// Kernels index within one tensor of one client with 32 bits, and need room to overshoot.
constexpr int64_t kLargestTensor = int64_t{1} << 30;

}  // namespace covey
