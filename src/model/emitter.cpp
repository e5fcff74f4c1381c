#include "model/emitter.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace covey {

Ref Step::add_buffer(int width) {
  buffer_widths.push_back(width);
  return {Space::Scratch, static_cast<int>(buffer_widths.size()) - 1};
}

Emitter::Emitter(const Graph& graph, Mode mode)
    : graph_(graph),
      mode_(mode),
      storage_(graph.value_count()),
      values_(graph.value_count()),
      gradients_(graph.value_count()),
      saved_(graph.value_count()) {
  std::iota(storage_.begin(), storage_.end(), 0);
}

Ref Emitter::buffer(std::vector<Ref>& buffers, ValueId id) {
  if (buffers[id].space == Space::None) buffers[id] = step_.add_buffer(graph_.value(id).width());
  return buffers[id];
}

Ref Emitter::value(ValueId id) {
  return buffer(values_, storage_[id]);
}

Ref Emitter::gradient(ValueId id) {
  return buffer(gradients_, storage_[id]);
}

Ref Emitter::new_gradient(ValueId id) {
  ensure(gradients_[storage_[id]].space == Space::None, "each value has one consumer");
  return gradient(id);
}

Ref Emitter::saved(ValueId output) {
  return buffer(saved_, output);
}

void Emitter::descend(ParameterId id, MatMul product) {
  product.out = weights(id);
  product.out_stride = product.n.size;
  product.epilogue.descend = true;
  product.epilogue.velocity = {Space::Velocity, id};
  product.epilogue.anchor = {Space::Global, id};
  emit(product);
}

void Emitter::descend_bias(ParameterId id, Ref gradient, Extent rows, int columns) {
  descend(id, {.m = {1},
               .n = {columns},
               .k = rows,
               .a = {{Space::One}},
               .b = summed_down_columns(gradient, columns)});
}

Step emit_step(const Graph& graph, Mode mode) {
  Emitter out(graph, mode);
  const Value input = graph.value(Graph::kInput);
  out.emit(Gather{out.value(Graph::kInput), input.width(), static_cast<int>(input.image[0])});
  for (const auto& op : graph.ops()) op->forward(out);

  const Value logits = graph.value(graph.output());
  ensure(logits.image == Shape{logits.width(), 1, 1}, "the model ends in one logit for each class");
  out.emit(CrossEntropy{out.value(graph.output()), out.training() ? out.gradient(graph.output()) : Ref(),
                        logits.width()});
  if (out.training()) {
    std::for_each(graph.ops().rbegin(), graph.ops().rend(), [&](const auto& op) { op->backward(out); });
  }
  return std::move(out.step_);
}

}  // namespace covey
