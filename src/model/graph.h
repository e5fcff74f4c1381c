// A model as a graph of ops. Shapes are those of one example; the batch and client axes are implied.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/layout.h"
#include "model/ref.h"
#include "tensor/element_type.h"

namespace covey {

class Emitter;

using ValueId = int;
using ParameterId = int;

constexpr ParameterId kNoParameter = -2;

struct Value {
  Shape shape;  // as PyTorch has it
  Layout layout;
  bool depends_on_weights = false;  // if not, it needs no gradient
  bool is_shared = false;           // one for the whole batch, as weights, masks and losses are

  int width() const { return static_cast<int>(element_count(shape)); }
};

// Values that an algorithm's loss reads, which lie in the engine's memory and are not trained.
struct Given {
  Space space = Space::Global;  // or State or Shared; Numbers is the client's facts
  int vector = 0;               // among that space's
  ParameterId like = kAllParameters;
};

// Any tensor of the model's state.
struct Parameter {
  enum class Role {
    Trained,
    Frozen,     // a parameter that needs no gradient, or a buffer that nothing changes
    Statistic,  // a buffer that training changes, such as BatchNorm's running mean
    OnHost,     // a buffer of any type but float32, such as BatchNorm's counter
  };

  // How a built-in model draws it.
  enum class Start { Weight, Bias, HeNormal, Normal, Ones, Zeros };

  std::string name;
  Shape shape;  // as PyTorch has it
  Role role = Role::Trained;

  Start start = Start::Zeros;
  int64_t fan_in = 0;
  int64_t fan_out = 0;

  bool is_personal = false;  // each client has its own, from round to round
  ElementType type = kFloat32;
  int ticks = 0;                          // what each local step adds to a counter
  std::vector<std::string> aliases = {};  // its other names, if modules share it
  std::vector<float> constant = {};       // its values, if it is no part of the saved state

  std::optional<ValueId> source = {};  // if it is computed at each step, and so is no tensor of the state

  std::optional<Given> given = {};  // nor is this
  std::optional<Layout> demanded_layout = {};

  // By any of its names. The pattern is as in a shell.
  bool matches(const std::string& pattern) const;

  Layout layout() const { return demanded_layout.value_or(Layout::row_major(shape)); }
};

// One node, which holds its own settings and knows its gradient.
struct Op {
  // What it does with shared inputs. Those that it cannot take are first copied for each example.
  enum class Sharing {
    Never,
    IfAllAre,  // it then runs once for the batch
    Mixed,     // the same, and it takes them beside others too
    Joins,     // it makes one value of all the examples
    Spreads,   // it gives each example a copy of one
  };

  virtual ~Op() = default;

  virtual void forward(Emitter& out) const = 0;

  // Called only if the output has a gradient. An op that reads weights here should do so before it emits
  // their gradient, which can then become a step in place.
  virtual void backward(Emitter& out) const = 0;

  // Those that it reads in training, or in evaluation.
  virtual std::span<const ValueId> inputs_for(bool /*training*/) const { return inputs; }

  std::string_view kind;  // its name in `kOpKinds`
  std::string layer;      // as its user would name it
  std::vector<ValueId> inputs;
  std::vector<ParameterId> parameters;  // kNoParameter for an optional one that is absent
  ValueId output = 0;
  bool passes_gradient = true;
  bool updates_state = false;  // in training, so it runs even if nothing reads its output
  bool pools_batch = false;    // in training, as BatchNorm does
  int least_batch = 1;
  int dropouts = 0;  // how many masks it draws
  Sharing sharing = Sharing::Never;
};

// The first three have an instruction of their own.
enum class Loss { CrossEntropy, BinaryCrossEntropy, SquaredError, InGraph };

// A term of the loss, which the ops from the value `first` on compute for it alone.
struct LossPart {
  ValueId first = 0;
  ValueId loss = 0;
};

// A loss that the graph's own ops compute. Its values are shared.
struct Objective {
  ValueId loss = 0;     // one number
  ValueId tallies = 0;  // in the order of `Tallied`

  // Further terms. Each is differentiated as soon as it is computed, which frees its activations.
  std::vector<LossPart> earlier_parts = {};
};

struct LayerWeights {
  ParameterId weight = kNoParameter;
  ParameterId bias = kNoParameter;
};

// How a dense layer's output was made, so that it can be made again in pieces.
struct DenseCall {
  ValueId input = 0;
  LayerWeights layer;
  bool is_transposed = false;
};

class Graph {
 public:
  static constexpr ValueId kInput = 0;

  // [features], or channels and two axes or more, stored channels-last.
  // Weights with a name that a `frozen` pattern matches are not trained.
  explicit Graph(const Shape& input_shape, std::vector<std::string> frozen = {});

  // Both throw bad input if the tensor is empty, or too large for the kernels' 32-bit indices.
  ParameterId add_parameter(Parameter parameter);
  ValueId add_op(std::string_view kind, std::shared_ptr<Op> op, const Shape& shape, const Layout& layout);

  // No part of the state.
  ParameterId add_constant(const Shape& shape, std::vector<float> values);

  // Lets one op take a shared value in the place of weights.
  ParameterId add_computed(ValueId source);

  ParameterId add_given(const Given& given, const Shape& shape);
  bool reads_other_weights() const;

  // Lets the model's layers be added again, after `input` and with other weights, until `end_replay`.
  void begin_replay(ValueId input, Space space, int vector);
  void end_replay() { replayed_.reset(); }
  std::optional<ParameterId> find_parameter(const std::string& name) const;

  // Names the ops that are added from now on. Otherwise one is named after its weights, or its kind.
  void set_layer(std::string name) { layer_ = std::move(name); }

  // Whether kernels will find the parameter in this layout. The first demand decides.
  bool demand_layout(ParameterId id, const Layout& layout);

  void note_dense(ValueId output, const DenseCall& call) { dense_calls_[output] = call; }
  const DenseCall* dense_call(ValueId output) const;  // null if something else made it

  // For a loss that depends on its batch, whose evaluation then takes batches of this size too.
  void limit_batch(int most) { most_batch_ = std::min(most_batch_.value_or(most), most); }

  // Makes `output` the model's. Drops the ops that have no effect, and freezes the weights that no gradient
  // reaches, which PyTorch's optimisers would skip.
  void finish(ValueId output, Loss loss);
  void finish(ValueId output, const Objective& objective);

  Value value(ValueId id) const { return values_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }

  // Until `finish`, the value added last. From then, it is in row-major order.
  ValueId output() const { return output_; }
  Loss loss() const { return loss_; }
  const Objective& objective() const { return objective_; }

  const std::vector<Parameter>& parameters() const { return parameters_; }

  // These take computed ones too.
  Parameter& parameter(ParameterId id) {
    return id < kFirstComputed ? parameters_[id] : computed_[id - kFirstComputed];
  }
  const Parameter& parameter(ParameterId id) const {
    return id < kFirstComputed ? parameters_[id] : computed_[id - kFirstComputed];
  }

  // In the order that they run.
  const std::vector<std::shared_ptr<const Op>>& ops() const { return ops_; }

  // Of a finished graph: those that training runs, or evaluation. A loss may do without the output.
  std::vector<const Op*> needed_ops(bool in_training, bool with_output = false) const;

  bool has_role(ParameterId id, Parameter::Role role) const {
    return id != kNoParameter && parameter(id).role == role;
  }
  int64_t parameter_count() const;  // of the weights that are trained
  int least_batch() const;
  std::optional<int> most_batch() const { return most_batch_; }
  int dropouts() const;

 private:
  static constexpr ParameterId kFirstComputed = 1 << 24;

  bool settle_sharing(Op& op);
  std::vector<ValueId> differentiated() const;
  void prune();
  std::string layer_of(const Op& op) const;

  std::vector<std::string> frozen_;
  std::string layer_;
  std::optional<Given> replayed_;
  std::vector<Value> values_;
  std::vector<Parameter> parameters_;
  std::vector<Parameter> computed_;
  std::vector<std::shared_ptr<const Op>> ops_;
  std::map<ValueId, DenseCall> dense_calls_;
  int64_t constant_count_ = 0;
  std::optional<int> most_batch_;
  ValueId output_ = kInput;
  Loss loss_ = Loss::CrossEntropy;
  Objective objective_;
};

// Kernels index within one tensor of one client with 32 bits, and need room to overshoot.
constexpr int64_t kLargestTensor = int64_t{1} << 30;

void require_indexable(const Shape& shape, const std::string& what);

}  // namespace covey
