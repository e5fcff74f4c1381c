#include "engine/cuda/stepwise_executor.h"

#include <algorithm>

#include "engine/cuda/gpu_sizing.h"
#include "engine/instruction_cost.h"

namespace covey::cuda {
namespace {

Work work_of(const Launch& launch, const StageRun& run) {
  Work work{1};
  if (launch.instructions.empty() || launch.role == Launch::Role::AddsParts) return work;
  std::map<int, double> shared_bytes;  // by run
  for (auto left = runs_once_for_wave(launch.instructions.front()) ? run.slots.first(1) : run.slots;
       !left.empty();) {
    // Clients of one size cost the same, and are counted together.
    const Slot& slot = left.front();
    const auto alike = std::ranges::find_if(left,
                                            [&](const Slot& other) {
                                              return other.examples != slot.examples || other.run != slot.run;
                                            }) -
                       left.begin();
    const Cost cost = cost_of(launch.instructions, run.plan, slot, run.coverage.frame);
    work.operations += cost.operations * static_cast<double>(alike);
    work.bytes += cost.own_bytes * static_cast<double>(alike);
    shared_bytes[slot.run] = std::max(shared_bytes[slot.run], cost.shared_bytes);
    left = left.subspan(alike);
  }
  for (const auto& [owner, bytes] : shared_bytes) work.bytes += bytes;
  return work;
}

}  // namespace

StepwiseExecutor::StepwiseExecutor(Inspector inspect, Target target, Plan plan, const Frame& frame,
                                   int capacity)
    : inspect_(std::move(inspect)),
      target_(std::move(target)),
      plan_(std::move(plan)),
      frame_(frame),
      capacity_(capacity) {}

void StepwiseExecutor::run_once(Stage stage, const Program& program, int covered,
                                std::span<const Slot> slots) const {
  const Coverage coverage{frame_, covered, plan_.client_rows};
  if (!program.empty())
    inspect_({stage, plan_, program, coverage, slots, plan_launches(program, coverage, target_)});
}

void StepwiseExecutor::run_clients(std::span<const Slot> slots) {
  slots_.assign(slots.begin(), slots.end());
  const int count = static_cast<int>(slots.size());
  run_once(Stage::Begin, plan_.begin, count, slots_);
  for (std::span<Slot> training = slots_;;) {
    while (!training.empty() && training.back().rows == 0) training = training.first(training.size() - 1);
    if (training.empty()) break;
    const Coverage coverage{frame_, slots_of_step(static_cast<int>(training.size()), capacity_),
                            plan_.client_rows};
    Launches& launches = steps_[coverage.slots];
    if (launches.empty()) launches = plan_step(plan_.step.instructions, coverage, target_);
    inspect_({Stage::Step, plan_, plan_.step.instructions, coverage, training, launches});
    for (Slot& slot : training) advance(slot, frame_.batch);
  }
  run_once(Stage::End, plan_.end, count, slots_);
}

void StepwiseExecutor::combine(const WaveShare& wave) {
  frame_.wave = wave;
  std::vector<Slot> own = slots_;
  std::erase_if(own, [&](const Slot& slot) { return slot.run != wave.run; });
  run_once(Stage::Combine, aimed_at(wave, plan_.combine), wave.slots, own);
}

void log_launches(const StageRun& run, std::span<const double> seconds, WorkLog& log) {
  for (size_t index = 0; index < run.launches.size(); ++index) {
    const Launch& launch = run.launches[index];
    const std::span<const Instruction> own = launch.instructions;
    Work work = work_of(launch, run);
    if (!seconds.empty()) work.seconds = seconds[index];
    // Fewer clients can change a launch's kernel, and each kernel has a line of its own.
    log.add({run.stage, own.empty() ? run.program.size() : own.data() - run.program.data(),
             launch.role == Launch::Role::AddsParts, launch.kernel},
            work, [&] {
              return WorkLine{run.stage, own.empty() ? "" : layers_of(own, run.plan), launch.kernel,
                              launch.sizes};
            });
  }
}

}  // namespace covey::cuda
