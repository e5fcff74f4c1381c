// Turns a graph into the instructions of one step: forward, the loss and, when training, backward. Each
// buffer is written by one op and then only read, so passes may keep, share or fuse any of them.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "model/graph.h"
#include "model/instructions.h"

namespace covey {

struct Step {
  std::vector<Instruction> instructions;
  std::vector<int> buffer_widths;   // floats for each example, by buffer id
  std::set<int> shared_buffers;     // which have that many floats for the whole batch
  std::vector<std::string> layers;  // what instructions are for, such as "conv1" or "conv1 backward"
  Ref outputs = {};                 // of the model, if they are kept

  Ref add_buffer(int width, bool is_shared = false);
  int64_t floats_in(int buffer, int64_t rows) const {
    return buffer_widths[buffer] * (shared_buffers.contains(buffer) ? 1 : rows);
  }
};

enum class Mode { Training, Evaluation };

struct EmitOptions {
  bool whole_gradients = false;  // an op then writes even the parts of a weight gradient that are always zero
  bool own_weights = false;      // evaluation then reads each client's own
  bool keeps_outputs = false;
  int64_t vector_floats = 0;  // these two place what is `Given`
  int64_t facts_offset = 0;
};

Step emit_step(const Graph& graph, Mode mode, const EmitOptions& options = {});

// What an op sees while it emits.
class Emitter {
 public:
  // Where one op's part of a parameter's gradient goes.
  struct WeightGradient {
    Ref ref;
    bool adds = false;  // to what another op has written
  };

  const Graph& graph() const { return graph_; }
  bool training() const { return mode_ == Mode::Training; }

  // Within an op that is shared, the instruction runs once for the batch.
  void emit(Operation operation);

  // Asking for a value that no op has written yet makes its buffer.
  Ref value(ValueId id);

  // Makes `view` another name for the buffer of `source`.
  void alias(ValueId view, ValueId source) { values_[view] = value(source); }

  // The same for a tensor that never changes.
  void alias_weights(ValueId view, ParameterId source) { values_[view] = weights(source); }

  Ref temporary(int64_t width) { return add_buffer(width, is_shared_); }

  // The buffers that an op's forward pass leaves for its backward pass. `output` identifies the op.
  std::vector<Ref>& saved(ValueId output) { return saved_[output]; }

  bool needs_gradient(ValueId id) const { return training() && graph_.value(id).depends_on_weights; }

  // The sum of what the value's consumers have contributed, in the value's layout.
  Ref gradient(ValueId id);

  // A contribution: a new buffer for the op to fill, or one that it has already.
  Ref new_gradient(ValueId id);
  void pass_gradient(ValueId id, Ref gradient) { gradients_[id].push_back(gradient); }

  // None for kNoParameter.
  Ref weights(ParameterId id);
  bool trains(ParameterId id) const { return graph_.has_role(id, Parameter::Role::Trained); }

  WeightGradient weight_gradient(ParameterId id);

  // If not, an op may leave the parts that are always zero unwritten.
  bool needs_whole_gradient(ParameterId id) const;

  // If the parameter is trained, emits its gradient as the sum of the rows of `shares`.
  void sum_rows_into(ParameterId id, Ref shares, Extent rows);
  void sum_rows(Ref shares, Extent rows, int columns, const WeightGradient& target);

 private:
  friend Step emit_step(const Graph& graph, Mode mode, const EmitOptions& options);

  Emitter(const Graph& graph, Mode mode, const EmitOptions& options);
  void begin_layer(std::string name) { step_.layers.push_back(std::move(name)); }
  void begin_op(const Op& op, const char* suffix);
  Ref add_buffer(int64_t width, bool is_shared);
  Ref buffer_for(ValueId id) { return add_buffer(graph_.value(id).width(), graph_.value(id).is_shared); }
  void seed_gradient(ValueId loss);
  void emit_backward(std::span<const Op* const> ops, ValueId first);  // as far back as that value
  void emit_loss();
  void keep_outputs();

  const Graph& graph_;
  Mode mode_;
  EmitOptions options_;
  bool is_shared_ = false;  // the op that is emitting
  Step step_;
  std::vector<Ref> values_;
  std::vector<std::vector<Ref>> gradients_;
  std::map<ValueId, std::vector<Ref>> saved_;
  std::set<ParameterId> begun_;
};

inline Epilogue epilogue_for(const Emitter::WeightGradient& target) {
  return {.addend = target.adds ? Epilogue::Addend::Output : Epilogue::Addend::None};
}

}  // namespace covey
