#include <set>

#include "engine/passes/passes.h"

namespace covey {
namespace {

// What is hoisted keeps its memory for all the steps, in each client's scratch.
constexpr int kMostHoistedFloats = 1 << 18;

bool runs_once_for_batch(const Instruction& instruction) {
  return std::visit(
      [](const auto& op) {
        if constexpr (requires { op.images; }) return op.images.per == Extent::Per::Step;
        return false;
      },
      instruction);
}

}  // namespace

void hoist_constants(Plan& plan) {
  Step& step = plan.step;
  // A buffer's writers all come before its readers.
  std::set<int> varying;
  const auto is_constant = [&](const Ref& ref) {
    return ref.space == Space::Scratch && !varying.contains(ref.id) &&
           step.buffer_widths[ref.id] <= kMostHoistedFloats;
  };
  const auto makes_constants = [&](const Instruction& instruction) {
    bool does = runs_once_for_batch(instruction);
    for_each_read(instruction,
                  [&](const Ref& ref) { does = does && (ref.space == Space::Global || is_constant(ref)); });
    for_each_write(instruction, [&](const Ref& ref) { does = does && is_constant(ref); });
    return does;
  };
  for (const Instruction& instruction : step.instructions) {
    if (makes_constants(instruction)) continue;
    for_each_write(instruction, [&](const Ref& ref) {
      if (ref.space == Space::Scratch) varying.insert(ref.id);
    });
  }
  Program kept;
  for (const Instruction& instruction : step.instructions)
    (makes_constants(instruction) ? plan.begin : kept).push_back(instruction);
  step.instructions = std::move(kept);
}

}  // namespace covey
