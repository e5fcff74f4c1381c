#include <algorithm>
#include <map>

#include "engine/launch_groups.h"
#include "engine/passes/passes.h"

namespace covey {

void defer_short_sums(Step& step, int batch) {
  Program& program = step.instructions;
  std::map<std::pair<Space, int>, size_t> last_use;
  for (size_t position = 0; position < program.size(); ++position) {
    for_each_ref(program[position], [&](const Ref& ref) { last_use[{ref.space, ref.id}] = position; });
  }
  Program kept;
  Program deferred;
  for (size_t position = 0; position < program.size(); ++position) {
    const Instruction& instruction = program[position];
    const auto is_last_use = [&](const Ref& ref) { return last_use[{ref.space, ref.id}] == position; };
    const bool can_wait = is_short_sum(instruction, batch) && is_last_use(std::get<MatMul>(instruction).out);
    (can_wait ? deferred : kept).push_back(instruction);
  }
  kept.insert(kept.end(), deferred.begin(), deferred.end());
  program = std::move(kept);
}

}  // namespace covey
