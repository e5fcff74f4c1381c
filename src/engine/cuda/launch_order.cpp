#include "engine/cuda/launch_order.h"

#include <algorithm>

namespace covey::cuda {
namespace {

// A range of one of the arrays that launches use, in that array's own units.
struct Touch {
  enum class Array { Scratch, Kept, Weights, Tallies, Partials };

  Array array;
  Space space;  // of weights
  int64_t begin;
  int64_t end;
  bool writes;

  bool conflicts_with(const Touch& other) const {
    return (writes || other.writes) && array == other.array && space == other.space && begin < other.end &&
           other.begin < end;
  }
};

Touch touch_of(const Ref& ref, bool writes, const Plan& plan) {
  using Array = Touch::Array;
  if (ref.space == Space::Scratch) {
    const int64_t begin = plan.buffer_offsets[ref.id];
    return {Array::Scratch, Space::None, begin, begin + plan.step.floats_in(ref.id, plan.batch), writes};
  }
  if (ref.space == Space::Batch || ref.space == Space::Past || ref.space == Space::Wave) {
    return {Array::Kept, Space::None, ref.id, ref.id + 1, writes};
  }
  return {Array::Weights, ref.space, ref.id, ref.id == kAllParameters ? INT64_MAX : ref.id + 1, writes};
}

// Whether it reads or writes a part of its client's slot that changes within a step.
bool uses_tallies(const Instruction& instruction) {
  return std::visit(
      []<class Op>(const Op& /*op*/) {
        return std::is_same_v<Op, CrossEntropy> || std::is_same_v<Op, TargetLoss> ||
               std::is_same_v<Op, Lookup> || std::is_same_v<Op, Take> || std::is_same_v<Op, LabelLoss> ||
               std::is_same_v<Op, AddTallies> || std::is_same_v<Op, FinishNorm> ||
               std::is_same_v<Op, Descend> || std::is_same_v<Op, WeighExample> ||
               std::is_same_v<Op, ScaleExample> || std::is_same_v<Op, StartTotal>;
      },
      instruction);
}

std::vector<Touch> touches_of(const Launch& launch, const Plan& plan) {
  std::vector<Touch> touches;
  if (launch.partial_units > 0) {
    touches.push_back({Touch::Array::Partials, Space::None, launch.first_partial_unit,
                       launch.first_partial_unit + launch.partial_units, true});
  }
  for (const Instruction& instruction : launch.instructions) {
    for_each_read(instruction, [&](const Ref& ref) { touches.push_back(touch_of(ref, false, plan)); });
    for_each_write(instruction, [&](const Ref& ref) { touches.push_back(touch_of(ref, true, plan)); });
    if (uses_tallies(instruction)) touches.push_back({Touch::Array::Tallies, Space::None, 0, 1, true});
  }
  return touches;
}

bool conflict(const std::vector<Touch>& some, const std::vector<Touch>& others) {
  return std::ranges::any_of(some, [&](const Touch& one) {
    return std::ranges::any_of(others, [&](const Touch& other) { return one.conflicts_with(other); });
  });
}

}  // namespace

Dependencies dependencies_of(const Launches& launches, const Plan& plan) {
  Dependencies dependencies(launches.size());
  std::vector<std::vector<Touch>> touches;
  for (size_t own = 0; own < launches.size(); ++own) {
    touches.push_back(touches_of(launches[own], plan));
    // Going backwards, whatever a launch that is waited for follows is waited for too.
    std::vector<bool> is_waited_for(own);
    for (size_t earlier = own; earlier-- > 0;) {
      const bool ends_step = launches[own].instructions.empty();
      if (!is_waited_for[earlier] && (ends_step || conflict(touches[own], touches[earlier]))) {
        dependencies[own].push_back(earlier);
        is_waited_for[earlier] = true;
      }
      if (!is_waited_for[earlier]) continue;
      for (const size_t indirect : dependencies[earlier]) is_waited_for[indirect] = true;
    }
  }
  return dependencies;
}

Dependencies one_after_another(size_t launches) {
  Dependencies dependencies(launches);
  for (size_t own = 1; own < launches; ++own) dependencies[own] = {own - 1};
  return dependencies;
}

}  // namespace covey::cuda
