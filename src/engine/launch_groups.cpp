#include "engine/launch_groups.h"

#include <algorithm>

namespace covey {
namespace {

// A longer sum is worth cutting into parts, which takes a launch of its own.
constexpr int kMostShortRows = 511;

// One block takes a whole image through every stage, so it should stay in that multiprocessor's cache.
constexpr int kMostImageValues = 32768;

// An op emits its stages side by side, so their types tell them.
template <class First, class... Rest>
size_t norm_stages(std::span<const Instruction> program) {
  const auto* first = std::get_if<First>(&program.front());
  if (first == nullptr || first->shape.group == 0 || first->shape.values() > kMostImageValues) return 0;
  size_t count = 1;
  return ((count < program.size() && std::holds_alternative<Rest>(program[count++])) && ...) ? count : 0;
}

size_t short_sums(std::span<const Instruction> program, int batch) {
  const auto end = std::ranges::find_if(program, [&](const auto& op) { return !is_short_sum(op, batch); });
  return std::min<size_t>(end - program.begin(), kMostJoinedSums);
}

}  // namespace

const char* joined_kernel(LaunchGroup group) {
  if (std::holds_alternative<MatMul>(group.back())) return "short_sums";
  return std::holds_alternative<Normalize>(group.back()) ? "norm_stages" : "norm_gradient_stages";
}

bool is_short_sum(const Instruction& instruction, int batch) {
  const auto* product = std::get_if<MatMul>(&instruction);
  return product != nullptr && sums_columns(*product) && product->epilogue.addend == Epilogue::Addend::None &&
         product->k.per == Extent::Per::BatchRow && int64_t{product->k.size} * batch <= kMostShortRows;
}

std::vector<LaunchGroup> launch_groups(std::span<const Instruction> program, int batch) {
  std::vector<LaunchGroup> groups;
  while (!program.empty()) {
    const size_t count = std::max({size_t{1}, norm_stages<CellMoments, PoolMoments, Normalize>(program),
                                   norm_stages<PoolMoments, Normalize>(program),
                                   norm_stages<CellGradients, PoolGradients, NormalizeGradient>(program),
                                   short_sums(program, batch)});
    groups.push_back(program.first(count));
    program = program.subspan(count);
  }
  return groups;
}

}  // namespace covey
