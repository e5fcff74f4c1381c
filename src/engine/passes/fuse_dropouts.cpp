// A product applies the dropout that follows it. Its output before the dropout is then not stored, so a
// ReLU's gradient is gated by the output after it. That differs only where the gradient has been dropped too.
#include <algorithm>
#include <map>

#include "engine/passes/passes.h"

namespace covey {
namespace {

Ref* gate_of(Instruction& instruction) {
  if (auto* product = std::get_if<MatMul>(&instruction)) return &product->epilogue.gate;
  if (auto* spread = std::get_if<MaxPoolGradient>(&instruction)) return &spread->gate;
  if (auto* map = std::get_if<Map>(&instruction)) return &map->gate;
  auto* pointwise = std::get_if<Pointwise>(&instruction);
  const bool gates = pointwise != nullptr && (pointwise->function == Pointwise::Function::Gate ||
                                              pointwise->function == Pointwise::Function::Dropout);
  return gates ? &pointwise->other : nullptr;
}

// The gates that read the dropout's input, if nothing else does.
std::optional<std::vector<Ref*>> gates_on_input(Program& program, const Pointwise& dropout,
                                                std::span<const size_t> users) {
  std::vector<Ref*> gates;
  for (const size_t user : users) {
    Ref* gate = gate_of(program[user]);
    if (gate != nullptr && same_place(*gate, dropout.in) && std::ranges::count(gates, gate) == 0) {
      gates.push_back(gate);
    }
  }
  // The other two are the product and the dropout.
  return gates.size() + 2 == users.size() ? std::optional(gates) : std::nullopt;
}

}  // namespace

void fuse_dropouts(Step& step) {
  Program& program = step.instructions;
  std::map<int, Ref> masked;  // by ordinal: the output of the forward pass
  for (size_t position = 0; position < program.size(); ++position) {
    const auto* dropout = std::get_if<Pointwise>(&program[position]);
    if (dropout == nullptr || dropout->function != Pointwise::Function::Dropout) continue;
    const Ref forward = masked.try_emplace(dropout->ordinal, dropout->out).first->second;
    const std::vector<size_t> users = users_of_buffers(step)[dropout->in.id];
    auto* product = std::get_if<MatMul>(&program[users.front()]);
    const auto gates = gates_on_input(program, *dropout, users);
    if (product == nullptr || !gates || product->n.size != product->out_stride ||
        product->epilogue.gate.space != Space::None || product->epilogue.dropout.rate > 0) {
      continue;
    }
    for (Ref* gate : *gates) *gate = dropout->out;
    product->epilogue.dropout = {dropout->rate, dropout->ordinal, same_place(dropout->other, forward)};
    product->epilogue.gate = dropout->other;
    product->out = dropout->out;
    program.erase(program.begin() + static_cast<ptrdiff_t>(position--));
  }
}

}  // namespace covey
