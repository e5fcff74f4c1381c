#pragma once

#include "engine/cpu/kernels.h"
#include "engine/device.h"

namespace covey::cpu {

// A thread takes one client through all its steps, which keeps that client's data in the thread's cache.
class CpuExecutor final : public Executor {
 public:
  struct Setup {
    const Simd& simd;
    Precision precision;
    BusyNanoseconds& busy;
    WorkLog* log;  // null unless it is profiled
  };

  CpuExecutor(const Setup& setup, Plan plan, const Frame& frame, const Concurrency& concurrency);

  void run_clients(std::span<const Slot> slots) override;
  void combine(const WaveShare& wave) override;

 private:
  void execute(Stage stage, const Program& program, const Context& context) const;
  void execute(Stage stage, const Program& program, size_t position, Context context) const;
  void prefetch_examples(const Slot& slot) const;
  void for_each_client(int count, const std::function<void(const Context&)>& body);

  Setup setup_;
  ThreadPool thread_pool_;
  Plan plan_;
  Frame frame_;
  Concurrency concurrency_;
};

}  // namespace covey::cpu
