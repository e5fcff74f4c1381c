#include "engine/cpu/cpu_device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/units.h"
#include "engine/cpu/kernels.h"

namespace covey::cpu {
namespace {

// A thread takes one client through all its steps, which keeps that client's data in the thread's cache.
class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Simd& simd, Precision precision, BusyNanoseconds& busy, Plan plan, const Frame& frame,
              const Concurrency& concurrency)
      : simd_(simd),
        precision_(precision),
        team_(concurrency.threads, busy),
        plan_(std::move(plan)),
        frame_(frame),
        lanes_(concurrency.lanes) {}

  void run_clients(std::span<const Slot> slots) override {
    for_each_client(static_cast<int>(slots.size()), [&](const Context& context) {
      const size_t upcoming = context.cursor.index + lanes_;
      if (upcoming < slots.size()) prefetch_examples(slots[upcoming]);
      execute(plan_.begin, context);
      for (; context.slot().rows > 0; advance(context.slot(), frame_.batch)) {
        if (plan_.mode == Mode::Training && should_stop()) return;
        execute(plan_.step.instructions, context);
      }
      execute(plan_.end, context);
    });
  }

  void combine(const WaveTotals& wave) override {
    frame_.wave = wave;
    for (const Instruction& instruction : aimed_at(wave, plan_.combine)) {
      for_each_client(runs_once_for_wave(instruction) ? 1 : wave.slots, [&](const Context& context) {
        execute({&instruction, 1}, context);
      });
    }
  }

 private:
  static void execute(std::span<const Instruction> program, const Context& context) {
    for (const Instruction& instruction : program) {
      std::visit([&](const auto& op) { run(op, context); }, instruction);
    }
  }

  // Among a million small clients, waiting for the examples would take as long as training on them.
  // Always inlined, or GCC sees a function with no effect and drops the call.
  [[gnu::always_inline]] void prefetch_examples(const Slot& slot) const {
    const int64_t bytes = std::min<int64_t>(frame_.example_bytes, 512);
    for (const int32_t example : std::span(frame_.order + slot.first, std::min(slot.examples, 16))) {
      const auto* values = static_cast<const std::byte*>(frame_.values) + example * frame_.example_bytes;
      __builtin_prefetch(&frame_.labels[example]);
      for (int64_t at = 0; at < bytes + 63; at += 64) __builtin_prefetch(values + std::min(at, bytes - 1));
    }
  }

  void for_each_client(int count, const std::function<void(const Context&)>& body) {
    std::atomic<int> next{0};
    team_.run_lanes(std::min(lanes_, count), [&](int lane) {
      for (int index = next++; index < count; index = next++) {
        body({simd_, precision_, plan_.mode, team_, frame_, {&frame_.slots[index], index, lane}});
      }
    });
  }

  const Simd& simd_;
  Precision precision_;
  Team team_;
  Plan plan_;
  Frame frame_;
  int lanes_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(const Simd& simd, Precision precision) : simd_(simd), precision_(precision) {}

  Memory allocate(int64_t bytes) override {
    void* block = nullptr;
    if (posix_memalign(&block, kAlignedFloats * sizeof(float), std::max<int64_t>(bytes, 1)) != 0) {
      throw failure(fmt::format("out of memory: could not allocate {}", format_bytes(bytes)),
                    "lower --parallel or local.batch");
    }
    return {block, std::free};
  }

  // The margin is for bordered copies of activations, and for checkpoints on their way to the disk.
  int64_t free_bytes() override { return available_memory_bytes() / 4 * 3; }

  bool reads_host_memory() const override { return true; }
  bool sparse_products() const override { return true; }
  void upload(void* target, std::span<const std::byte> source) override {
    std::memcpy(target, source.data(), source.size());
  }
  void download(std::span<std::byte> target, const void* source) override {
    std::memcpy(target.data(), source, target.size());
  }
  void zero(void* target, int64_t bytes) override { std::memset(target, 0, bytes); }
  void wait() override {}

  int most_parallel(int /*cohort*/) const override { return cores_; }

  Concurrency training_concurrency(int parallel, int cohort, int64_t bytes_per_slot) const override {
    // Threads meet at the end of each wave, so give each several clients if they are small.
    const int64_t slots_per_thread = std::clamp<int64_t>(32 * kMiB / bytes_per_slot, 1, 64);
    return with_threads(parallel, static_cast<int>(std::min<int64_t>(cohort, parallel * slots_per_thread)));
  }

  Concurrency evaluation_concurrency(int parallel, int batches, int64_t /*bytes_per_lane*/) const override {
    return with_threads(parallel, std::min(batches, 1024));
  }

  int evaluation_batch() const override { return 48; }
  int64_t evaluation_bytes() const override { return 64 * kMiB; }

  std::unique_ptr<Executor> bind(const Plan& plan, const Frame& frame,
                                 const Concurrency& concurrency) override {
    return std::make_unique<CpuExecutor>(simd_, precision_, busy_, plan, frame, concurrency);
  }

  void server_step(const ServerStep& step, int threads) override {
    Team team(step.count > kPieceFloats ? threads : 1, busy_);
    team.run_lanes(1, [&](int /*lane*/) {
      team.share_range(step.count, kPieceFloats, [&](int64_t begin, int64_t end) {
        const ServerStep own = step;  // a copy, which the stores below cannot alias
        for (int64_t i = begin; i < end; ++i) apply_server_step(own, i);
      });
    });
  }

  DeviceUsage usage() override {
    return {"cpu", name_, std::nullopt, static_cast<double>(busy_) * 1e-9, peak_resident_bytes()};
  }

 private:
  Concurrency with_threads(int parallel, int slots) const {
    const int threads = std::min(parallel, cores_);
    return {slots, std::min(slots, threads), threads};
  }

  const Simd& simd_;
  Precision precision_;
  int cores_ = usable_cores();
  std::string name_ = fmt::format("{} ({})", processor_name(), simd_.name);
  BusyNanoseconds busy_{0};
};

}  // namespace

std::unique_ptr<Device> open_device(Precision precision, const Simd& simd) {
  ensure(precision != Precision::Tf32, "the CPU is not asked for TF32");
  return std::make_unique<CpuDevice>(simd, precision);
}

}  // namespace covey::cpu
