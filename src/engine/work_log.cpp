#include "engine/work_log.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "engine/launch_groups.h"

namespace covey {
namespace {

std::string layer_of(const Instruction& instruction, const Plan& plan) {
  if (makes_weight_gradient(instruction)) {
    return plan.weights.parameters()[std::get<MatMul>(instruction).out.id].name + " gradient";
  }
  return instruction.layer == kNoLayer ? "" : plan.step.layers[instruction.layer];
}

}  // namespace

const char* name_of(Stage stage) {
  constexpr std::array kNames{"begin", "step", "end", "combine", "server"};
  return kNames.at(static_cast<size_t>(stage));
}

void Work::operator+=(const Work& other) {
  launches += other.launches;
  operations += other.operations;
  bytes += other.bytes;
  seconds += other.seconds;
}

void WorkLog::add(const Place& place, const Work& work, const std::function<WorkLine()>& describe) {
  const std::lock_guard lock(mutex_);
  const auto [line, is_new] = lines_.try_emplace(place);
  if (is_new) line->second = describe();
  line->second.work += work;
}

void WorkLog::add(const ServerStep& step, double seconds) {
  const int arrays = 2 + (step.first != nullptr ? 1 : 0) + (step.second != nullptr ? 1 : 0);
  const auto bytes = static_cast<double>(2 * arrays * step.count * sizeof(float));
  add({Stage::Server, 0, false, ""}, {1, 0, bytes, seconds}, [] {
    return WorkLine{Stage::Server, "", "step_server"};
  });
}

std::vector<WorkLine> WorkLog::take() {
  const std::lock_guard lock(mutex_);
  std::vector<WorkLine> lines;
  for (auto& [place, line] : std::exchange(lines_, {})) lines.push_back(std::move(line));
  return lines;
}

std::string layers_of(std::span<const Instruction> instructions, const Plan& plan) {
  const auto is_norm = [](const Instruction& instruction) {
    return std::holds_alternative<Normalize>(instruction) ||
           std::holds_alternative<CellGradients>(instruction);
  };
  const auto norm = std::ranges::find_if(instructions, is_norm);
  const std::string main = layer_of(norm != instructions.end() ? *norm : instructions.front(), plan);
  std::set<std::string> others;
  for (const Instruction& instruction : instructions) others.insert(layer_of(instruction, plan));
  return printable(main) + (others.size() > 1 ? fmt::format(" +{}", others.size() - 1) : "");
}

std::string sizes_of(const Instruction& instruction, const Coverage& coverage) {
  return std::visit(
      [&]<class Op>(const Op& op) -> std::string {
        if constexpr (std::is_same_v<Op, MatMul>) {
          return fmt::format("{} x {} x {}{}", coverage.bound(op.m), coverage.bound(op.n),
                             coverage.bound(op.k), op.pooling.of != Pooling::Of::Nothing ? ", pooled" : "");
        } else if constexpr (requires { op.grid(); }) {
          const Grid grid = op.grid();
          return fmt::format("{} x {} x {} x {}", coverage.bound(grid.images), grid.height, grid.width,
                             grid.channels);
        } else {
          return "";
        }
      },
      instruction);
}

}  // namespace covey
