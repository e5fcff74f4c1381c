#include "model/import/torch/spelt_out.h"

#include <array>
#include <cmath>

namespace covey::torch {
namespace {

constexpr int kOuter = -1;
constexpr int kNumber = -2;

// An operand is the formula's input, a number, or an earlier step's result.
struct FormulaStep {
  const char* op;
  int self;
  const char* key = nullptr;  // of the second operand, if any
  int other = kNumber;
  double number = 0;
};

// As GPT-2 and its descendants write GELU.
constexpr auto kTanhGelu = std::to_array<FormulaStep>({{"aten.mul", kOuter, "other", kNumber, 0.5},
                                                       {"aten.pow", kOuter, "exponent", kNumber, 3},
                                                       {"aten.mul", 1, "other", kNumber, 0.044715},
                                                       {"aten.add", kOuter, "other", 2},
                                                       {"aten.mul", 3, "other", kNumber, 0.7978845608028654},
                                                       {"aten.tanh", 4},
                                                       {"aten.add", 5, "other", kNumber, 1},
                                                       {"aten.mul", 0, "other", 6}});

}  // namespace

std::optional<Node> as_one_op(std::span<const Node> so_far) {
  if (so_far.size() < kTanhGelu.size()) return std::nullopt;
  const std::span nodes = so_far.last(kTanhGelu.size());
  if (!nodes.front().arguments.contains("self")) return std::nullopt;
  const Argument& input = nodes.front().arguments.at("self");
  const auto has = [&](const Node& node, const char* key, int operand, double number) {
    if (!node.arguments.contains(key)) return false;
    const Argument& found = node.arguments.at(key);
    if (operand == kNumber)
      return !found.symbolic && found.numbers.size() == 1 && std::abs(found.numbers[0] / number - 1) < 1e-7;
    return found.kind == Argument::Kind::Tensors &&
           found.names == (operand == kOuter ? input.names : nodes[operand].outputs);
  };
  for (size_t index = 0; index < nodes.size(); ++index) {
    const FormulaStep& step = kTanhGelu.at(index);
    const Node& node = nodes[index];
    if (node.op != step.op || node.arguments.size() != (step.key != nullptr ? 2 : 1) ||
        !has(node, "self", step.self, 0) ||
        (step.key != nullptr && !has(node, step.key, step.other, step.number))) {
      return std::nullopt;
    }
  }
  Node whole = nodes.back();
  whole.op = "aten.gelu";
  whole.arguments = {{"self", input}, {"approximate", {Argument::Kind::Text, {"tanh"}}}};
  return whole;
}

}  // namespace covey::torch
