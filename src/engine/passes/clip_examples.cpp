#include <cmath>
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

bool writes_gradient(const Instruction& instruction) {
  bool does = false;
  for_each_write(instruction, [&](const Ref& ref) { does = does || ref.space == Space::Gradient; });
  return does;
}

// Whether it is a product whose sum runs over the examples' own rows.
bool sums_over_examples(const Instruction& instruction, const Step& step) {
  const auto* product = std::get_if<MatMul>(&instruction);
  bool does = product != nullptr && product->k.per == Extent::Per::BatchRow;
  for_each_read(instruction, [&](const Ref& ref) {
    does = does && (ref.space == Space::One ||
                    (ref.space == Space::Scratch && !step.shared_buffers.contains(ref.id)));
  });
  return does;
}

class ExampleClipper {
 public:
  ExampleClipper(Plan& plan, const std::vector<Parameter>& parameters)
      : step_(plan.step), outer_(take_outer_products(step_.instructions, parameters)) {
    std::vector<bool> is_outer(parameters.size());
    for (const Instruction& instruction : outer_) {
      is_outer[std::get<MatMul>(instruction).out.id] = true;
      cleared_.push_back(step_.add_buffer(std::get<MatMul>(instruction).m.size));
      scaled_.push_back(step_.add_buffer(std::get<MatMul>(instruction).n.size));
    }
    layout_ = WeightLayout(parameters, is_outer);
    squares_ = {{}, {}, static_cast<int>(layout_.stored_floats()), {Space::Gradient, kAllParameters}, {},
                {}, {}};
    squares_.parts =
        step_.add_buffer(ceil_div(squares_.part_count() + static_cast<int>(outer_.size()), plan.batch));
    // With one example in a step, they may stay where they are.
    if (plan.batch == 1) return;
    std::ranges::copy_if(step_.instructions, std::back_inserter(stored_), writes_gradient);
    std::erase_if(step_.instructions, writes_gradient);
  }

  const WeightLayout& layout() const { return layout_; }

  void add_example(int16_t row) {
    Program& program = step_.instructions;
    const Extent example{1, Extent::Per::BatchRow, row};
    const auto of_row = [&](const Ref& ref) {
      return ref.space == Space::Scratch ? ref.shifted(int64_t{row} * step_.buffer_widths[ref.id]) : ref;
    };
    for (Instruction instruction : stored_) {
      std::get<MatMul>(instruction).k.row = row;
      for_each_ref(instruction, [&](Ref& ref) { ref = of_row(ref); });
      program.push_back(instruction);
    }
    int parts = squares_.part_count();
    squares_.when = example;
    if (parts > 0) program.emplace_back(squares_);
    for (const Instruction& instruction : outer_) {
      const auto& product = std::get<MatMul>(instruction);
      program.emplace_back(OuterSquares{{},
                                        example,
                                        product.m.size,
                                        product.n.size,
                                        of_row(product.a.ref),
                                        of_row(product.b.ref),
                                        squares_.parts.shifted(parts++)},
                           instruction.layer);
    }
    program.emplace_back(WeighExample{{}, example, parts, squares_.parts, {Space::Numbers, kAllParameters}});
    if (squares_.count > 0)
      program.emplace_back(
          ScaleExample{{}, example, squares_.count, true, squares_.gradient, {Space::Total, kAllParameters}});
    for (size_t index = 0; index < outer_.size(); ++index) {
      const auto& product = std::get<MatMul>(outer_[index]);
      program.emplace_back(
          ScaleExample{{}, example, product.n.size, false, of_row(product.b.ref), of_row(scaled_[index])},
          outer_[index].layer);
      program.emplace_back(
          ScaleExample{
              {}, example, product.m.size, false, of_row(product.a.ref), of_row(cleared_[index]), true},
          outer_[index].layer);
    }
  }

  void add_outer_products() {
    for (size_t index = 0; index < outer_.size(); ++index) {
      MatMul product = std::get<MatMul>(outer_[index]);
      product.a = summed_down_columns(cleared_[index], product.m.size);
      product.b = summed_down_columns(scaled_[index], product.n.size);
      product.out.space = Space::Total;
      product.epilogue.addend = Epilogue::Addend::Output;
      step_.instructions.emplace_back(product, outer_[index].layer);
    }
  }

 private:
  Step& step_;
  Program outer_;
  Program stored_;            // the other products that make gradients
  std::vector<Ref> cleared_;  // these two are the factors of each outer product
  std::vector<Ref> scaled_;
  WeightLayout layout_;
  PartSquares squares_;
};

}  // namespace

int private_step_rows(const Plan& plan, const Graph& graph) {
  // Each row adds instructions to the step.
  constexpr int kMostRows = 32;
  // A loss in the graph may weigh an example by the others' labels.
  const bool separates = graph.loss() != Loss::InGraph &&
                         std::ranges::all_of(plan.step.instructions, [&](const Instruction& each) {
                           return !writes_gradient(each) || sums_over_examples(each, plan.step);
                         });
  // Most batches then take one step, though their sizes vary.
  return separates ? std::min({plan.work.batch + static_cast<int>(1.5 * std::sqrt(plan.work.batch)),
                               plan.client_examples, kMostRows})
                   : 1;
}

WeightLayout clip_examples(Plan& plan, const std::vector<Parameter>& parameters) {
  ExampleClipper clipper(plan, parameters);
  for (int row = 0; row < plan.batch; ++row) clipper.add_example(static_cast<int16_t>(row));
  clipper.add_outer_products();
  return clipper.layout().unfactored();
}

}  // namespace covey
