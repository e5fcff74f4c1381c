#include "engine/cuda/instruction_cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "engine/device.h"

namespace covey::cuda {
namespace {

class Pricer {
 public:
  Pricer(const Plan& plan, const Slot& slot, const Frame& frame)
      : plan_(plan), frame_(frame), cursor_{&slot, 0, 0} {}

  template <class Op>
  Cost operator()(Op op) {
    op.refs([&](const Ref& ref) { touch(ref); });
    if constexpr (std::is_same_v<Op, Depthwise> || std::is_same_v<Op, DepthwiseShares>) {
      const Grid outputs = op.windows.over_outputs();
      cost_.operations =
          2 * size(outputs.images) * outputs.height * outputs.width * outputs.channels * outputs.depth;
    }
    return cost_;
  }

  Cost operator()(const Gather& op) {
    touch(op.out);
    cost_.own_bytes += size(per_row()) * static_cast<double>(frame_.example_bytes);
    return cost_;
  }

  Cost operator()(Map op) {
    const Grid grid = op.grid();
    op.refs(
        [&](const Ref& ref) { touch(ref, size(grid.images) * grid.height * grid.width * grid.channels); });
    return cost_;
  }

  Cost operator()(const Lookup& op) {
    for (const Ref& ref : {op.indices, op.out, op.out}) touch(ref);
    return cost_;
  }

  Cost operator()(const LookupGradient& op) {
    for (const Ref& ref : {op.indices, op.gradient, op.gradient, op.gradient}) touch(ref);
    return cost_;
  }

  Cost operator()(const MatMul& op) {
    const double m = size(op.m);
    const double n = size(op.n);
    const double k = size(op.k);
    const Epilogue& epilogue = op.epilogue;
    if (op.a.ref.space != Space::One) cost_.operations = 2 * m * n * k;
    touch(op.a.ref, m * k);
    touch(op.b.ref, n * k);
    touch(op.out, m * n, epilogue.descend || epilogue.addend != Epilogue::Addend::None ? 2 : 1);
    touch(op.pooling.choice);
    touch(epilogue.bias, n);
    touch(epilogue.gate, m * n);
    touch(epilogue.velocity, m * n, 2);
    if (has_prox()) touch(epilogue.anchor, m * n);
    return cost_;
  }

  Cost operator()(const Descend& op) {
    for (const Ref& changed : {op.local, op.velocity, op.variance}) touch(changed, op.count, 2);
    touch(op.gradient, op.count);
    if (has_prox()) touch(op.global, op.count);
    return cost_;
  }

  Cost operator()(const PartSquares& op) {
    touch(op.gradient, op.count);
    if (op.gradient.space != Space::None && !has_prox()) return cost_;
    for (const Ref& ref : {op.local, op.global}) touch(ref, op.count);
    return cost_;
  }

  Cost operator()(const WeighHistory& op) {
    for (const Ref& ref : {op.gradients, op.weighted}) touch(ref);
    return cost_;
  }

  Cost operator()(const SumUpdates& op) {
    const auto summed = static_cast<double>(frame_.wave.decay == 0 ? op.stored : op.total);
    const int clients = frame_.wave.end_counted - frame_.wave.first_counted;
    cost_.shared_bytes = kFloatBytes * (3 * summed + static_cast<double>(op.stored) * clients);
    return cost_;
  }

  // For the rest of the launch.
  void keep_in_cache(Instruction instruction) {
    for_each_ref(instruction, [&](const Ref& ref) { cached_.emplace(ref.space, ref.id); });
  }

 private:
  double size(const Extent& extent) const { return cursor_.size(extent, frame_); }
  bool has_prox() const { return cursor_.slot->rule.prox != 0; }

  double floats_in(const Ref& ref) const {
    const auto buffer = [&](Extent::Per rows) { return size({1, rows}) * plan_.step.buffer_widths[ref.id]; };
    if (ref.space == Space::Scratch || ref.space == Space::Batch) return buffer(Extent::Per::BatchRow);
    if (ref.space == Space::Past) return buffer(Extent::Per::PastRow);
    if (ref.space == Space::Wave) return buffer(Extent::Per::WaveRow);
    if (ref.space == Space::None || ref.space == Space::One ||
        (ref.space == Space::Velocity && plan_.moments < 1) ||
        (ref.space == Space::Variance && plan_.moments < 2)) {
      return 0;
    }
    return static_cast<double>(ref.id == kAllParameters
                                   ? plan_.weights.stored_floats()
                                   : element_count(plan_.weights.parameters()[ref.id].shape));
  }

  void touch(const Ref& ref, double most_floats = HUGE_VAL, int times = 1) {
    if (cached_.contains({ref.space, ref.id})) return;
    const bool shared = ref.space == Space::Global || ref.space == Space::Sum || ref.space == Space::Wave;
    (shared ? cost_.shared_bytes : cost_.own_bytes) +=
        std::min(floats_in(ref), most_floats) * kFloatBytes * times;
  }

  const Plan& plan_;
  const Frame& frame_;
  Cursor cursor_;
  Cost cost_;
  std::set<std::pair<Space, int>> cached_;
};

}  // namespace

Cost cost_of(LaunchGroup group, const Plan& plan, const Slot& slot, const Frame& frame) {
  Pricer pricer(plan, slot, frame);
  Cost so_far;
  for (const Instruction& instruction : group) {
    so_far = std::visit(pricer, instruction);
    pricer.keep_in_cache(instruction);
  }
  return so_far;
}

LaunchName name_of(LaunchGroup group, const Coverage& coverage, const Tuning& tuning) {
  if (group.size() > 1) {
    return {joined_kernel(group), std::holds_alternative<MatMul>(group.back())
                                      ? fmt::format("{} sums", group.size())
                                      : name_of(group.last(1), coverage, tuning).sizes};
  }
  return std::visit(
      [&]<class Op>(const Op& op) -> LaunchName {
        if constexpr (std::is_same_v<Op, MatMul>) {
          const MatMulLaunch launch = plan_launch(op, coverage, tuning);
          const int parts = launch.arguments.parts;
          return {launch.kernel,
                  fmt::format("{} x {} x {}{}{}{}", coverage.bound(op.m), coverage.bound(op.n),
                              coverage.bound(op.k), op.scope == MatMul::Scope::Cohort ? ", stacked" : "",
                              op.pooling.of != Pooling::Of::Nothing ? ", pooled" : "",
                              parts > 1 ? fmt::format(", {} parts", parts) : ""),
                  parts > 1 ? 2 : 1};
        } else if constexpr (requires { op.grid(); }) {
          const Grid grid = op.grid();
          return {Op::kName, fmt::format("{} x {} x {} x {}", coverage.bound(grid.images), grid.height,
                                         grid.width, grid.channels)};
        } else {
          return {Op::kName, ""};
        }
      },
      group.front());
}

}  // namespace covey::cuda
