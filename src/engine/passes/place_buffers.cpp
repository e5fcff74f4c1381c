#include <algorithm>
#include <map>
#include <set>

#include "base/portable.h"
#include "engine/launch_groups.h"
#include "engine/passes/passes.h"

namespace covey {
namespace {

// A weight's gradient keeps its inputs for this many more launches, so that those need not wait for it.
constexpr size_t kBranchLaunches = 3;

struct Lifetime {
  int id = 0;
  size_t first = 0;
  size_t last = 0;
  int64_t floats = 0;
  int64_t offset = 0;
};

std::vector<Lifetime> scratch_lifetimes(const Plan& plan) {
  std::map<int, Lifetime> by_id;
  size_t launch = 0;
  size_t first_of_step = 0;
  for (const Program* program : {&plan.begin, &plan.step.instructions, &plan.end}) {
    if (program == &plan.step.instructions) first_of_step = launch;
    for (const LaunchGroup& group : launch_groups(*program, plan.batch, plan.switches)) {
      const bool is_branch =
          plan.switches.on(Feature::Branches) && makes_weight_gradient(group.instructions.front());
      for (Instruction instruction : group.instructions) {
        for_each_ref(instruction, [&](const Ref& ref) {
          if (ref.space != Space::Scratch) return;
          const int64_t floats = round_up(plan.step.floats_in(ref.id, plan.batch), kAlignedFloats);
          size_t& last =
              by_id.try_emplace(ref.id, Lifetime{ref.id, launch, launch, floats}).first->second.last;
          last = std::max(last, launch + (is_branch ? kBranchLaunches : 0));
        });
      }
      ++launch;
    }
  }
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(by_id.size());
  for (auto [id, lifetime] : by_id) {
    // Every step reads it again.
    if (lifetime.first < first_of_step && lifetime.last >= first_of_step) lifetime.last = launch;
    lifetimes.push_back(lifetime);
  }
  return lifetimes;
}

// Largest first, each into the lowest gap that is free for all its life.
void place_scratch(Plan& plan) {
  std::vector<Lifetime> waiting = scratch_lifetimes(plan);
  std::ranges::stable_sort(waiting, std::greater(), &Lifetime::floats);
  std::vector<Lifetime> placed;  // by offset
  for (Lifetime& buffer : waiting) {
    for (const Lifetime& other : placed) {
      if (other.offset >= buffer.offset + buffer.floats) break;
      const bool live_together = other.first <= buffer.last && buffer.first <= other.last;
      if (live_together) buffer.offset = std::max(buffer.offset, other.offset + other.floats);
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, &Lifetime::offset), buffer);
    plan.buffer_offsets[buffer.id] = buffer.offset;
    plan.scratch_floats = std::max(plan.scratch_floats, buffer.offset + buffer.floats);
  }
}

void place_kept(Plan& plan) {
  std::set<int> kept;
  plan.for_each_ref([&](const Ref& ref) {
    if (ref.space == Space::Past || ref.space == Space::Batch) kept.insert(ref.id);
  });
  for (const int id : kept) {
    plan.buffer_offsets[id] = plan.kept_width;
    plan.kept_width += plan.step.buffer_widths[id];
  }
}

}  // namespace

void place_buffers(Plan& plan) {
  plan.buffer_offsets.assign(plan.step.buffer_widths.size(), 0);
  plan.scratch_floats = plan.kept_width = 0;
  place_scratch(plan);
  place_kept(plan);
}

}  // namespace covey
