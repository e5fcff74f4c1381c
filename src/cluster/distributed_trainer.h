// One run of an engine that has helpers, as the round loop sees it.
#pragma once

#include "cluster/coordinator.h"
#include "engine/native_trainer.h"

namespace covey::cluster {

class DistributedTrainer final : public NativeTrainer {
 public:
  // The coordinator must outlive the trainer.
  DistributedTrainer(std::shared_ptr<Engine> engine, int run, Coordinator& coordinator)
      : NativeTrainer(std::move(engine), run), coordinator_(coordinator) {}

  // The ranks' sums meet on the host.
  bool runs_ahead() const override { return false; }
  std::vector<DeviceUsage> usage() override { return coordinator_.usage(engine()); }

 private:
  void carry_out(std::span<const Engine::Order> orders) override { coordinator_.train(engine(), orders); }
  std::vector<Tallies> tally(ScoredPart part) override {
    const bool is_shared = part == ScoredPart::Test && engine().shares_test(run());
    return is_shared ? coordinator_.tally_test(engine(), run()) : engine().tally(run(), part);
  }

  Coordinator& coordinator_;
};

}  // namespace covey::cluster
