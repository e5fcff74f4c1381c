#include <utility>

#include "engine/launch_groups.h"
#include "engine/passes/passes.h"

namespace covey {

void defer_folds(Step& step) {
  Program& program = step.instructions;
  for (size_t position = 0; position + 1 < program.size(); ++position) {
    const auto* fold = std::get_if<Fold>(&program[position]);
    if (fold == nullptr || !makes_weight_gradient(program[position + 1])) continue;
    bool is_read = false;
    for_each_ref(program[position + 1],
                 [&](const Ref& ref) { is_read = is_read || same_place(ref, fold->out); });
    if (!is_read) std::swap(program[position], program[position + 1]);
  }
}

}  // namespace covey
