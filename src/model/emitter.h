// Turns a graph into the instructions of one step: forward, the loss and, when training, backward.
#pragma once

#include <vector>

#include "model/graph.h"
#include "model/instructions.h"

namespace covey {

struct Step {
  std::vector<Instruction> instructions;
  std::vector<int> buffer_widths;  // floats for each example, by buffer id

  Ref add_buffer(int width);
};

enum class Mode { Training, Evaluation };

Step emit_step(const Graph& graph, Mode mode);

// What an op sees while it emits.
class Emitter {
 public:
  bool training() const { return mode_ == Mode::Training; }
  void emit(const Instruction& instruction) { step_.instructions.push_back(instruction); }

  // Asking for a value that no op has written yet makes its buffer.
  Ref value(ValueId id);
  Ref gradient(ValueId id);

  // For an op to write its input's gradient. Gradients are not summed, so a value can have one consumer.
  Ref new_gradient(ValueId id);

  // Makes `view` another name for `source`, and its gradient another name for the source's.
  void alias(ValueId view, ValueId source) { storage_[view] = storage_[source]; }

  // A buffer that an op's forward pass leaves for its backward pass. `output` identifies the op.
  Ref saved(ValueId output);

  bool needs_gradient(ValueId id) const { return graph_.value(id).depends_on_weights; }

  Ref weights(ParameterId id) const { return {training() ? Space::Local : Space::Global, id}; }

  // Emits `product`, which computes the parameter's gradient, as one SGD step on that parameter.
  void descend(ParameterId id, MatMul product);

  // The same for a bias, whose gradient is the sum of the rows of `gradient`.
  void descend_bias(ParameterId id, Ref gradient, Extent rows, int columns);

 private:
  friend Step emit_step(const Graph& graph, Mode mode);

  Emitter(const Graph& graph, Mode mode);
  Ref buffer(std::vector<Ref>& buffers, ValueId id);

  const Graph& graph_;
  Mode mode_;
  Step step_;
  std::vector<ValueId> storage_;
  std::vector<Ref> values_;
  std::vector<Ref> gradients_;
  std::vector<Ref> saved_;
};

}  // namespace covey
