#include "engine/instruction_cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/device.h"

namespace covey {
namespace {

class Pricer {
 public:
  Pricer(const Plan& plan, const Slot& slot, const Frame& frame)
      : plan_(plan), frame_(frame), cursor_{&slot, 0, 0} {}

  template <class Op>
  Cost operator()(Op op) {
    visit_refs(op, [&](const Ref& ref) { touch(ref); });
    if constexpr (std::is_same_v<Op, Depthwise> || std::is_same_v<Op, DepthwiseShares>) {
      count_products(op.windows.over_outputs());
    } else if constexpr (std::is_same_v<Op, Contract>) {
      count_products(op.grid());
    } else if constexpr (std::is_same_v<Op, Attention> || std::is_same_v<Op, AttentionGradient>) {
      const AttentionInputs& in = op.in;
      cost_.operations += (std::is_same_v<Op, Attention> ? 2 : 4) * size(per_row()) * in.heads * in.queries *
                          in.keys * (in.channels + in.value_channels);
    } else if constexpr (std::is_same_v<Op, Scan> || std::is_same_v<Op, ScanGradient>) {
      cost_.operations += 2 * size(per_row()) * op.walk.positions * op.walk.hidden * op.walk.gate_width();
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
    visit_refs(op, [&](const Ref& ref) {
      touch(ref, size(grid.images) * grid.height * grid.width * grid.channels);
    });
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
    if (op.a.ref.space != Space::One) cost_.operations += 2 * m * n * k;
    touch(op.a.ref, m * k);
    touch(op.b.ref, n * k);
    touch(op.out, m * n, epilogue.descend || epilogue.addend != Epilogue::Addend::None ? 2 : 1);
    touch(op.pooling.choice);
    touch(epilogue.bias, n);
    touch(epilogue.gate, m * n);
    touch(epilogue.velocity, m * n, 2);
    if (has_pull()) touch(epilogue.anchor, m * n);
    return cost_;
  }

  Cost operator()(const Descend& op) {
    for (const Ref& changed : {op.local, op.velocity, op.variance}) touch(changed, op.count, 2);
    touch(op.gradient, op.count);
    if (has_pull()) touch(op.global, op.count);
    return cost_;
  }

  Cost operator()(Blend op) {
    visit_refs(op, [&](const Ref& ref) { touch(ref, op.count); });
    return cost_;
  }

  Cost operator()(const ScaleExample& op) {
    touch(op.in, op.count);
    touch(op.out, op.count, op.adds ? 2 : 1);
    return cost_;
  }

  Cost operator()(const PartSquares& op) {
    touch(op.gradient, op.count);
    if (op.gradient.space != Space::None && !has_pull()) return cost_;
    for (const Ref& ref : {op.local, op.global}) touch(ref, op.count);
    return cost_;
  }

  Cost operator()(const WeighHistory& op) {
    for (const Ref& ref : {op.gradients, op.weighted}) touch(ref);
    return cost_;
  }

  Cost operator()(const SumUpdates& op) {
    const auto summed = static_cast<double>(cursor_.slot->decay == 0 ? op.stored : op.total);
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
  void count_products(const Grid& sums) {
    cost_.operations += 2 * size(sums.images) * sums.height * sums.width * sums.channels * sums.depth;
  }
  bool has_pull() const { return cursor_.slot->rule.pull != 0; }

  void touch(const Ref& ref, double most_floats = HUGE_VAL, int times = 1) {
    if (cached_.contains({ref.space, ref.id})) return;
    const bool shared = ref.space == Space::Global || ref.space == Space::Shared || ref.space == Space::Sum ||
                        ref.space == Space::Wave;
    (shared ? cost_.shared_bytes : cost_.own_bytes) +=
        std::min(static_cast<double>(floats_in(ref, plan_, *cursor_.slot, frame_)), most_floats) *
        kFloatBytes * times;
  }

  const Plan& plan_;
  const Frame& frame_;
  Cursor cursor_;
  Cost cost_;
  std::set<std::pair<Space, int>> cached_;
};

}  // namespace

Cost cost_of(std::span<const Instruction> launch, const Plan& plan, const Slot& slot, const Frame& frame) {
  Pricer pricer(plan, slot, frame);
  Cost so_far;
  for (const Instruction& instruction : launch) {
    so_far = std::visit(pricer, instruction);
    pricer.keep_in_cache(instruction);
  }
  return so_far;
}

int64_t floats_in(const Ref& ref, const Plan& plan, const Slot& slot, const Frame& frame) {
  const auto buffer = [&](Extent::Per rows) {
    return plan.step.floats_in(ref.id, Cursor{&slot, 0, 0}.size({1, rows}, frame));
  };
  if (ref.space == Space::Scratch || ref.space == Space::Batch) return buffer(Extent::Per::BatchRow);
  if (ref.space == Space::Past) return buffer(Extent::Per::PastRow);
  if (ref.space == Space::Wave) return buffer(Extent::Per::WaveRow);
  if (ref.space == Space::None || ref.space == Space::One ||
      (ref.space == Space::Velocity && plan.moments < 1) ||
      (ref.space == Space::Variance && plan.moments < 2)) {
    return 0;
  }
  if (ref.id != kAllParameters) return element_count(plan.weights.parameters()[ref.id].shape);
  if (ref.space == Space::State || ref.space == Space::NextState) return plan.state_floats;
  if (ref.space == Space::Numbers) return plan.number_floats;
  if (ref.space == Space::Total) return plan.total_floats();
  return ref.space == Space::Sum ? plan.weights.changing_floats() : plan.weights.stored_floats();
}

}  // namespace covey
