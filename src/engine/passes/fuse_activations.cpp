#include <algorithm>

#include "engine/passes/passes.h"

namespace covey {
namespace {

// The positions of the instructions that touch a buffer.
std::vector<size_t> users_of(Program& program, const Ref& buffer) {
  std::vector<size_t> users;
  for (size_t position = 0; position < program.size(); ++position) {
    for_each_ref(program[position], [&](const Ref& ref) {
      if (same_place(ref, buffer)) users.push_back(position);
    });
  }
  return users;
}

bool absorb(MatMul& product, const Pointwise& activation) {
  Epilogue& epilogue = product.epilogue;
  if (epilogue.gate.space != Space::None) return false;
  if (activation.function == Pointwise::Function::Relu) {
    epilogue.relu = true;
  } else if (activation.function == Pointwise::Function::Gate) {
    epilogue.gate = activation.other;
  } else {
    return false;
  }
  product.out = activation.out;
  return true;
}

// Only a window's maximum gets a gradient, so gating by the pooled values is the same as gating by the
// pool's input. That input, several times larger, can then be forgotten after the forward pass.
bool absorb(MaxPoolGradient& gradient, const Pointwise& activation, Program& program) {
  const auto& pool = std::get<MaxPool>(program[users_of(program, gradient.choice).front()]);
  if (activation.function != Pointwise::Function::Gate || !same_place(pool.in, activation.other)) {
    return false;
  }
  gradient.gate = pool.out;
  gradient.out = activation.out;
  return true;
}

bool absorb_into_producer(Program& program, size_t position) {
  const auto* activation = std::get_if<Pointwise>(&program[position]);
  if (activation == nullptr) return false;
  const std::vector<size_t> users = users_of(program, activation->in);
  if (users.size() != 2) return false;
  if (auto* product = std::get_if<MatMul>(&program[users.front()])) return absorb(*product, *activation);
  if (auto* gradient = std::get_if<MaxPoolGradient>(&program[users.front()])) {
    return absorb(*gradient, *activation, program);
  }
  return false;
}

}  // namespace

void fuse_activations(Step& step) {
  Program& program = step.instructions;
  for (size_t position = 0; position < program.size();) {
    if (absorb_into_producer(program, position)) {
      program.erase(program.begin() + static_cast<ptrdiff_t>(position));
    } else {
      ++position;
    }
  }
}

}  // namespace covey
