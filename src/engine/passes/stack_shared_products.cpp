#include "engine/passes/passes.h"

namespace covey {

void stack_shared_products(Step& step) {
  for (Instruction& instruction : step.instructions) {
    auto* product = std::get_if<MatMul>(&instruction);
    if (product == nullptr || !product->a.plain || product->m.size != 1 ||
        product->b.ref.space != Space::Global) {
      continue;
    }
    const Epilogue& epilogue = product->epilogue;
    const bool per_client = epilogue.scale_by_age || epilogue.addend != Epilogue::Addend::None ||
                            epilogue.descend || epilogue.dropout.rate > 0 ||
                            epilogue.gate.space != Space::None ||
                            (epilogue.bias.space != Space::None && epilogue.bias.space != Space::Global);
    if (!per_client) product->scope = MatMul::Scope::Cohort;
  }
}

}  // namespace covey
