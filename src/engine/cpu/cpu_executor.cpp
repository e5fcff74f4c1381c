#include "engine/cpu/cpu_executor.h"

#include <algorithm>

#include "base/clock.h"
#include "base/signals.h"
#include "engine/instruction_cost.h"

namespace covey::cpu {

CpuExecutor::CpuExecutor(const Setup& setup, Plan plan, const Frame& frame, const Concurrency& concurrency)
    : setup_(setup),
      thread_pool_(concurrency.threads, setup.busy),
      plan_(std::move(plan)),
      frame_(frame),
      concurrency_(concurrency) {}

// Among a million small clients, waiting for the examples would take as long as training on them.
// Always inlined, or GCC sees a function with no effect and drops the call.
[[gnu::always_inline]] inline void CpuExecutor::prefetch_examples(const Slot& slot) const {
  const int64_t bytes = std::min<int64_t>(frame_.example_bytes, 512);
  for (const int32_t example : std::span(frame_.order + slot.first, std::min(slot.examples, 16))) {
    const auto* values = static_cast<const std::byte*>(frame_.values) + example * frame_.example_bytes;
    __builtin_prefetch(&frame_.labels[example]);
    for (int64_t at = 0; at < bytes + 63; at += 64) __builtin_prefetch(values + std::min(at, bytes - 1));
  }
}

void CpuExecutor::run_clients(std::span<const Slot> slots) {
  const std::stop_token& token = interruption_token();
  for_each_client(static_cast<int>(slots.size()), [&](const Context& context) {
    const size_t upcoming = context.cursor.index + concurrency_.lanes;
    if (upcoming < slots.size()) prefetch_examples(slots[upcoming]);
    execute(Stage::Begin, plan_.begin, context);
    for (; context.slot().rows > 0; advance(context.slot(), frame_.batch)) {
      if (plan_.mode == Mode::Training && should_stop(token)) return;
      execute(Stage::Step, plan_.step.instructions, context);
    }
    execute(Stage::End, plan_.end, context);
  });
}

void CpuExecutor::combine(const WaveShare& wave) {
  frame_.wave = wave;
  const Program program = aimed_at(wave, plan_.combine);
  for (size_t position = 0; position < program.size(); ++position) {
    for_each_client(runs_once_for_wave(program[position]) ? 1 : wave.slots,
                    [&](const Context& context) { execute(Stage::Combine, program, position, context); });
  }
}

void CpuExecutor::execute(Stage stage, const Program& program, const Context& context) const {
  for (size_t position = 0; position < program.size(); ++position) execute(stage, program, position, context);
}

void CpuExecutor::execute(Stage stage, const Program& program, size_t position, Context context) const {
  const Instruction& instruction = program[position];
  if (setup_.log == nullptr) return run(instruction, context);

  std::atomic<int64_t> multiply_adds = 0;
  context.multiply_adds = &multiply_adds;
  // Each lane's time counts for its share of the threads, so that the lines add up to the wall's time.
  const double share = static_cast<double>(thread_pool_.threads_per_lane()) / concurrency_.threads;
  const Stopwatch watch;
  run(instruction, context);
  const double seconds = watch.seconds() * share;
  const Cost cost = cost_of({&instruction, 1}, plan_, context.slot(), frame_);
  const auto* product = std::get_if<MatMul>(&instruction);
  const double operations = product != nullptr ? 2 * static_cast<double>(multiply_adds) : cost.operations;
  setup_.log->add({stage, position, false, ""}, {1, operations, cost.own_bytes + cost.shared_bytes, seconds},
                  [&] {
                    return WorkLine{stage, layers_of({&instruction, 1}, plan_),
                                    product != nullptr ? method_of(*product, context) : name_of(instruction),
                                    sizes_of(instruction, {frame_, 1, plan_.client_rows})};
                  });
}

void CpuExecutor::for_each_client(int count, const std::function<void(const Context&)>& body) {
  std::atomic<int> next{0};
  thread_pool_.run_lanes(std::min(concurrency_.lanes, count), [&](int lane) {
    for (int index = next++; index < count; index = next++) {
      body({setup_.simd,
            setup_.precision,
            plan_.mode,
            thread_pool_,
            frame_,
            {&frame_.slots[index], index, lane},
            plan_.switches.on(Feature::Winograd)});
    }
  });
}

}  // namespace covey::cpu
