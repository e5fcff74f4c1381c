#include "engine/cuda/cuda_executor.h"

#include <algorithm>

#include "base/signals.h"
#include "engine/cuda/gpu_sizing.h"

namespace covey::cuda {

CudaExecutor::CudaExecutor(gpu::Stream& stream, gpu::BusyMeter& meter, Launcher& launcher, Target target,
                           Plan plan, const Frame& frame, int capacity)
    : stream_(stream),
      meter_(meter),
      launcher_(launcher),
      target_(std::move(target)),
      plan_(std::move(plan)),
      frame_(frame),
      capacity_(capacity) {}

const CudaExecutor::PreparedStep& CudaExecutor::step_for(int unfinished) {
  const int slots = slots_of_step(unfinished, capacity_);
  if (const auto found = steps_.find(slots); found != steps_.end()) return found->second;
  PreparedStep step{plan_step(plan_.step.instructions, covering(slots), target_), nullptr};
  if (target_.switches.on(Feature::Graphs)) {
    step.graph = launcher_.make_graph(step.launches, target_.switches.on(Feature::Branches)
                                                         ? dependencies_of(step.launches, plan_)
                                                         : one_after_another(step.launches.size()));
  }
  return steps_.emplace(slots, std::move(step)).first->second;
}

void CudaExecutor::append(const Launches& launches, Queue& queue) {
  for (const Launch& launch : launches) {
    queue.emplace_back([this, call = launcher_.call_of(launch)] { stream_.launch(call); });
  }
}

// All is prepared before the meter starts, which would count the time as the GPU's.
void CudaExecutor::enqueue(const Queue& queue) {
  meter_.measure([&] {
    for (const auto& item : queue) item();
  });
}

void CudaExecutor::run_clients(std::span<const Slot> slots) {
  const int count = static_cast<int>(slots.size());
  const int steps = std::ranges::max(slots, {}, &Slot::steps).steps;
  const Launches beginning = plan_launches(plan_.begin, covering(count), target_);
  const Launches ending = plan_launches(plan_.end, covering(count), target_);
  int unfinished = count;
  for (int first = 0; first == 0 || first < steps; first += kStepsBetweenWaits) {
    if (first > 0) {
      stream_.wait();
      if (plan_.mode == Mode::Training && should_stop()) return;
    }
    const int end = std::min(steps, first + kStepsBetweenWaits);
    Queue queue;
    if (first == 0) append(beginning, queue);
    for (int step = first; step < end; ++step) {
      while (slots[unfinished - 1].steps <= step) --unfinished;
      const PreparedStep& prepared = step_for(unfinished);
      if (prepared.graph) {
        queue.emplace_back([this, &prepared] { stream_.replay(prepared.graph); });
      } else {
        append(prepared.launches, queue);
      }
    }
    if (end == steps) append(ending, queue);
    enqueue(queue);
  }
}

void CudaExecutor::combine(const WaveShare& wave) {
  Coverage coverage = covering(wave.slots);
  coverage.frame.wave = wave;
  const Program program = aimed_at(wave, plan_.combine);
  const Launches launches = plan_launches(program, coverage, target_);
  Queue queue;
  append(launches, queue);
  enqueue(queue);
}

}  // namespace covey::cuda
