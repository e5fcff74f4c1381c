#include "engine/cpu/cpu_device.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "engine/cpu/cpu_executor.h"
#include "engine/cpu/products.h"

namespace covey::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(const Simd& simd, Precision precision, Switches switches)
      : simd_(simd), precision_(precision), switches_(std::move(switches)) {
    // These save launches, or passes over a GPU's memory. Here a client's arrays are in the cache.
    for (const Feature feature : {Feature::Dropout, Feature::ShortSums, Feature::ImageStages,
                                  Feature::BiasSums, Feature::Pairs, Feature::Branches, Feature::RunAhead}) {
      switches_.turn_off(feature);
    }
    if (precision != Precision::Fp32) switches_.turn_off(Feature::Winograd);
  }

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
  DeviceTraits traits() const override { return {true, false, switches_}; }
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
    return std::make_unique<CpuExecutor>(CpuExecutor::Setup{simd_, precision_, busy_, log_}, plan, frame,
                                         concurrency);
  }

  void server_step(const ServerStep& step, int threads) override {
    ensure(step.totals == nullptr, "the CPU does not step ahead");
    const Stopwatch watch;
    ThreadPool thread_pool(step.count > kPieceFloats ? threads : 1, busy_);
    thread_pool.run_lanes(1, [&](int /*lane*/) {
      thread_pool.share_range(step.count, kPieceFloats, [&](int64_t begin, int64_t end) {
        const ServerStep own = step;  // a copy, which the stores below cannot alias
        for (int64_t i = begin; i < end; ++i) apply_server_step(own, i);
      });
    });
    if (log_ != nullptr) log_->add(step, watch.seconds());
  }

  void log_work(WorkLog& log) override { log_ = &log; }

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
  Switches switches_;
  WorkLog* log_ = nullptr;
  int cores_ = usable_cores();
  std::string name_ = fmt::format("{} ({})", processor_name(), simd_.name);
  BusyNanoseconds busy_{0};
};

}  // namespace

std::unique_ptr<Device> open_device(Precision precision, const Simd& simd, const Switches& switches) {
  return std::make_unique<CpuDevice>(simd, precision, switches);
}

bool trains_by_winograd(const Plan& plan) {
  return plan.switches.on(Feature::Winograd) &&
         std::ranges::any_of(plan.step.instructions, [](const Instruction& instruction) {
           const auto* product = std::get_if<MatMul>(&instruction);
           return product != nullptr && suits_winograd_lines(*product);
         });
}

void run_as_on_gpu(const Instruction& instruction, const Coverage& coverage, Precision precision) {
  const Frame& frame = coverage.frame;
  const int count = runs_once_for_wave(instruction) ? 1 : coverage.slots;
  BusyNanoseconds unused{0};
  // Waking threads would take longer than the self-check's tiny launches do.
  ThreadPool thread_pool(int64_t{coverage.slots} * frame.batch > 16 ? usable_cores() : 1, unused);
  const Simd& simd = chosen_simd();
  thread_pool.run_lanes(1, [&](int /*lane*/) {
    thread_pool.share(count, [&](int64_t each) {
      const auto index = static_cast<int>(each);
      const auto* product = std::get_if<MatMul>(&instruction);
      if (product != nullptr && product->scope != MatMul::Scope::Wave && frame.slots[index].rows == 0) return;
      // On one thread, since a product's working arrays are its thread's own.
      ThreadPool alone(1, unused);
      run(instruction, {simd,
                        precision,
                        Mode::Training,
                        count > 1 ? alone : thread_pool,
                        frame,
                        {&frame.slots[index], index, index}});
    });
  });
}

}  // namespace covey::cpu
