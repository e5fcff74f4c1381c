#include <algorithm>

#include "engine/passes/passes.h"

namespace covey {
namespace {

class Fuser {
 public:
  explicit Fuser(Step& step) : program_(step.instructions), users_(users_of_buffers(step)) {}

  // Whether the instruction has been folded into the one that made its input, which nothing else reads.
  bool absorb_into_producer(size_t position) {
    const auto* activation = std::get_if<Pointwise>(&program_[position]);
    if (activation == nullptr || activation->images.per != Extent::Per::BatchRow ||
        users_[activation->in.id].size() != 2)
      return false;
    const size_t producer = users_[activation->in.id].front();
    if (!std::visit([&](auto& op) { return absorb(op, *activation); }, program_[producer])) return false;
    users_[activation->out.id].front() = producer;
    return true;
  }

 private:
  using Function = Pointwise::Function;

  static bool absorb_relu(bool& relu, Ref& out, const Pointwise& activation) {
    if (activation.function != Function::Relu) return false;
    relu = true;
    out = activation.out;
    return true;
  }

  template <class Other>
  static bool absorb(Other& /*op*/, const Pointwise& /*activation*/) {
    return false;
  }

  static bool absorb(Map& op, const Pointwise& activation) {
    if (op.gate.space != Space::None) return false;
    if (activation.function != Function::Gate) return absorb_relu(op.relu, op.out.ref, activation);
    op.gate = activation.other;
    op.out.ref = activation.out;
    return true;
  }
  static bool absorb(Normalize& op, const Pointwise& activation) {
    return absorb_relu(op.relu, op.out, activation);
  }

  static bool absorb(Pointwise& op, const Pointwise& activation) {
    if (op.function != Function::Dropout || activation.function != Function::Gate ||
        op.other.space != Space::None) {
      return false;
    }
    op.other = activation.other;
    op.out = activation.out;
    return true;
  }

  static bool absorb(MatMul& product, const Pointwise& activation) {
    if (product.epilogue.gate.space != Space::None) return false;
    if (activation.function != Function::Gate) {
      return absorb_relu(product.epilogue.relu, product.out, activation);
    }
    product.epilogue.gate = activation.other;
    product.out = activation.out;
    return true;
  }

  // Only a window's maximum gets a gradient, so gating by the pooled values is the same as gating by the
  // pool's input. That input, several times larger, can then be forgotten after the forward pass.
  bool absorb(MaxPoolGradient& gradient, const Pointwise& activation) const {
    const auto* pool = std::get_if<MaxPool>(&program_[users_[gradient.choice.id].front()]);
    if (pool == nullptr || activation.function != Function::Gate || !same_place(pool->in, activation.other)) {
      return false;
    }
    gradient.gate = pool->out;
    gradient.out = activation.out;
    return true;
  }

  Program& program_;
  std::vector<std::vector<size_t>> users_;  // of each buffer, the producer first
};

}  // namespace

void fuse_activations(Step& step) {
  Fuser fuser(step);
  std::vector<size_t> kept;
  for (size_t position = 0; position < step.instructions.size(); ++position) {
    if (!fuser.absorb_into_producer(position)) kept.push_back(position);
  }
  Program program;
  for (const size_t position : kept) program.push_back(step.instructions[position]);
  step.instructions = std::move(program);
}

}  // namespace covey
