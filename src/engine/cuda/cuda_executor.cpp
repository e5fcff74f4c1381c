#include "engine/cuda/cuda_executor.h"

#include <algorithm>

#include "base/signals.h"
#include "engine/cuda/gpu_sizing.h"

namespace covey::cuda {
namespace {

// Bounds the work queued ahead, so that a signal is heard during a long round.
constexpr int kStepsBetweenWaits = 256;

void enqueue(const Launches& launches) {
  for (const Launch& launch : launches) launch();
}

}  // namespace

CudaExecutor::CudaExecutor(gpu::Stream& stream, gpu::BusyMeter& meter, Launcher& launcher,
                           const Tuning& tuning, Plan plan, const Frame& frame, int capacity)
    : stream_(stream),
      meter_(meter),
      launcher_(launcher),
      tuning_(tuning),
      plan_(std::move(plan)),
      frame_(frame),
      capacity_(capacity) {}

const gpu::Owned& CudaExecutor::step_graph(int unfinished) {
  const int slots = slots_of_step(unfinished, capacity_);
  gpu::Owned& graph = step_graphs_[slots];
  if (!graph) {
    Launches launches = launcher_.prepare(plan_.step.instructions, covering(slots), tuning_);
    launches.push_back(launcher_.prepare_advance(covering(slots)));
    graph = stream_.capture([&] { enqueue(launches); });
  }
  return graph;
}

void CudaExecutor::run_clients(std::span<const Slot> slots) {
  const int count = static_cast<int>(slots.size());
  const int steps = slots.front().steps;
  int unfinished = count;
  for (int first = 0; first == 0 || first < steps; first += kStepsBetweenWaits) {
    if (first > 0) {
      stream_.wait();
      if (plan_.mode == Mode::Training && should_stop()) return;
    }
    // All is prepared before the meter starts, which would count the time as the GPU's.
    const int end = std::min(steps, first + kStepsBetweenWaits);
    Launches launches = first == 0 ? launcher_.prepare(plan_.begin, covering(count), tuning_) : Launches();
    for (int step = first; step < end; ++step) {
      while (slots[unfinished - 1].steps <= step) --unfinished;
      launches.emplace_back([this, &graph = step_graph(unfinished)] { stream_.replay(graph); });
    }
    if (end == steps) {
      std::ranges::move(launcher_.prepare(plan_.end, covering(count), tuning_), std::back_inserter(launches));
    }
    meter_.measure([&] { enqueue(launches); });
  }
}

void CudaExecutor::combine(const WaveTotals& wave) {
  Coverage coverage = covering(wave.slots);
  coverage.frame.wave = wave;
  const Launches launches = launcher_.prepare(aimed_at(wave, plan_.combine), coverage, tuning_);
  meter_.measure([&] { enqueue(launches); });
}

}  // namespace covey::cuda
