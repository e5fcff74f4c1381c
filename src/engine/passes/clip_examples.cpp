#include <map>

#include "engine/passes/passes.h"

namespace covey {
namespace {

bool is_outer_product(const MatMul& product) {
  const auto is_row = [](const Operand& operand) {
    return operand.plain && operand.ref.space == Space::Scratch && runs_along_channels(operand.free);
  };
  return product.k.per == Extent::Per::BatchRow && product.k.size == 1 && is_row(product.a) &&
         is_row(product.b) && product.pooling.of == Pooling::Of::Nothing;
}

// Those that each make the whole gradient of a tensor.
Program take_outer_products(Program& program, const std::vector<Parameter>& parameters) {
  std::map<ParameterId, int> writers;
  for (const Instruction& instruction : program)
    for_each_write(instruction,
                   [&](const Ref& ref) { writers[ref.id] += ref.space == Space::Gradient ? 1 : 0; });
  Program taken;
  std::erase_if(program, [&](const Instruction& instruction) {
    const auto* product = std::get_if<MatMul>(&instruction);
    if (product == nullptr || product->out.space != Space::Gradient || writers[product->out.id] > 1 ||
        parameters[product->out.id].is_personal || !is_outer_product(*product))
      return false;
    taken.push_back(instruction);
    return true;
  });
  return taken;
}

}  // namespace

WeightLayout clip_examples(Plan& plan, const std::vector<Parameter>& parameters) {
  Program& program = plan.step.instructions;
  const Program outer = take_outer_products(program, parameters);
  std::vector<bool> is_outer(parameters.size());
  for (const Instruction& instruction : outer) is_outer[std::get<MatMul>(instruction).out.id] = true;
  const WeightLayout layout(parameters, is_outer);

  const Ref numbers{Space::Numbers, kAllParameters};
  const Ref gradient{Space::Gradient, kAllParameters};
  PartSquares squares{{}, kEachStep, static_cast<int>(layout.stored_floats()), gradient, {}, {}, {}};
  int parts = squares.part_count();
  squares.parts = plan.step.add_buffer(parts + static_cast<int>(outer.size()));
  if (parts > 0) program.emplace_back(squares);
  for (const Instruction& instruction : outer) {
    const auto& product = std::get<MatMul>(instruction);
    program.emplace_back(
        OuterSquares{
            {}, product.m.size, product.n.size, product.a.ref, product.b.ref, squares.parts.shifted(parts++)},
        instruction.layer);
  }
  program.emplace_back(WeighExample{{}, parts, squares.parts, numbers});
  if (squares.count > 0)
    program.emplace_back(ScaleExample{{}, squares.count, true, gradient, {Space::Total, kAllParameters}});
  for (const Instruction& instruction : outer) {
    MatMul product = std::get<MatMul>(instruction);
    const Ref scaled = plan.step.add_buffer(product.n.size);
    program.emplace_back(ScaleExample{{}, product.n.size, false, product.b.ref, scaled}, instruction.layer);
    product.b = summed_down_columns(scaled, product.n.size);
    product.out.space = Space::Total;
    product.epilogue.addend = Epilogue::Addend::Output;
    program.emplace_back(product, instruction.layer);
  }
  return layout.unfactored();
}

}  // namespace covey
