#include "engine/cuda/counting_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "engine/cuda/instruction_cost.h"

namespace covey::cuda {

class CountingDevice::Counter final : public Executor {
 public:
  Counter(CountingDevice& device, Plan plan, const Frame& frame, int capacity)
      : device_(device), plan_(std::move(plan)), frame_(frame), capacity_(capacity) {}

  void run_clients(std::span<const Slot> slots) override {
    // Clients of one size cost the same, and are counted together.
    groups_.clear();
    for (const Slot& slot : slots) {
      if (groups_.empty() || groups_.back().slot.examples != slot.examples ||
          groups_.back().slot.run != slot.run) {
        groups_.push_back({slot});
      }
      ++groups_.back().count;
    }
    const int count = static_cast<int>(slots.size());
    tally("begin", plan_.begin, groups_, count);
    int unfinished = count;
    for (std::span<Group> training = groups_;;) {
      for (; !training.empty() && training.back().slot.rows == 0;
           training = training.first(training.size() - 1)) {
        unfinished -= training.back().count;
      }
      if (training.empty()) break;
      tally("step", plan_.step.instructions, training, slots_of_step(unfinished, capacity_));
      ++device_.line_for(this, {"step", "advance_clients", ""}).launches;
      for (Group& group : training) advance(group.slot, frame_.batch);
    }
    tally("end", plan_.end, groups_, count);
  }

  void combine(const WaveTotals& wave) override {
    frame_.wave = wave;
    std::vector<Group> own = groups_;
    std::erase_if(own, [&](const Group& group) { return group.slot.run != wave.run; });
    tally("combine", plan_.combine, own, wave.slots);
  }

 private:
  struct Group {
    Slot slot;
    int count = 0;
  };

  void tally(const char* stage, const Program& program, std::span<const Group> groups, int covered) {
    for (const LaunchGroup launch : launch_groups(program, frame_.batch)) {
      const LaunchName name = name_of(launch, {frame_, covered, plan_.client_rows}, device_.tuning_);
      CountedWork& line = device_.line_for(launch.data(), {stage, name.kernel, name.sizes});
      line.launches += name.launches;
      const bool once = runs_once_for_wave(launch.front());
      std::map<int, double> shared_bytes;  // by run
      for (const Group& group : once ? groups.first(1) : groups) {
        const Cost cost = cost_of(launch, plan_, group.slot, frame_);
        line.operations += cost.operations * (once ? 1 : group.count);
        line.bytes += cost.own_bytes * (once ? 1 : group.count);
        shared_bytes[group.slot.run] = std::max(shared_bytes[group.slot.run], cost.shared_bytes);
      }
      for (const auto& [run, bytes] : shared_bytes) line.bytes += bytes;
    }
  }

  CountingDevice& device_;
  Plan plan_;
  Frame frame_;
  int capacity_;
  std::vector<Group> groups_;
};

std::vector<CountedWork> CountingDevice::take_work() {
  lines_.clear();
  return std::exchange(work_, {});
}

CountedWork& CountingDevice::line_for(const void* source, const CountedWork& first) {
  const auto [line, is_new] = lines_.try_emplace(source, work_.size());
  return is_new ? work_.emplace_back(first) : work_[line->second];
}

// Addresses with no memory behind them: the engine does sums on them, and a kernel's choice reads their
// alignment.
Memory CountingDevice::allocate(int64_t bytes) {
  const size_t length = std::max<int64_t>(bytes, 1);
  void* start = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  allocated_bytes_ += bytes;
  return {start, [length](void* block) { munmap(block, length); }};
}

std::unique_ptr<Executor> CountingDevice::bind(const Plan& plan, const Frame& frame,
                                               const Concurrency& concurrency) {
  return std::make_unique<Counter>(*this, plan, frame, concurrency.slots);
}

void CountingDevice::server_step(const ServerStep& step, int /*threads*/) {
  const int arrays = 2 + (step.first != nullptr ? 1 : 0) + (step.second != nullptr ? 1 : 0);
  CountedWork& line = line_for(nullptr, {"server", "step_server", ""});
  ++line.launches;
  line.bytes += static_cast<double>(2 * arrays * step.count * kFloatBytes);
}

}  // namespace covey::cuda
