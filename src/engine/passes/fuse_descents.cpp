#include <map>

#include "engine/passes/passes.h"

namespace covey {

std::vector<ParameterId> fuse_descents(Step& step, Space anchor) {
  Program& program = step.instructions;
  std::map<ParameterId, std::vector<size_t>> writers;
  std::map<ParameterId, size_t> last_read;
  for (size_t position = 0; position < program.size(); ++position) {
    for_each_ref(program[position], [&](const Ref& ref) {
      if (ref.space == Space::Gradient) writers[ref.id].push_back(position);
      if (ref.space == Space::Local) last_read[ref.id] = position;
    });
  }
  std::vector<ParameterId> left;
  for (const auto& [id, positions] : writers) {
    auto* product = std::get_if<MatMul>(&program[positions.front()]);
    if (product == nullptr || positions.size() > 1 || last_read[id] > positions.front()) {
      left.push_back(id);
      continue;
    }
    const int offset = product->out.offset;
    product->out = {Space::Local, id, offset};
    product->epilogue.descend = true;
    product->epilogue.velocity = {Space::Velocity, id, offset};
    product->epilogue.anchor = {anchor, id, offset};
  }
  return left;
}

}  // namespace covey
