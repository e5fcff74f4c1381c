// One run of an engine that has helpers, as the round loop sees it.
#pragma once

#include "cluster/team.h"
#include "engine/native_trainer.h"

namespace covey::cluster {

class TeamTrainer final : public NativeTrainer {
 public:
  // The team must outlive the trainer.
  TeamTrainer(std::shared_ptr<Engine> engine, int run, Team& team)
      : NativeTrainer(std::move(engine), run), team_(team) {}

  // The ranks' sums meet on the host.
  bool runs_ahead() const override { return false; }
  std::optional<Score> evaluate() override { return team_.evaluate(engine(), run()); }
  std::vector<DeviceUsage> usage() override { return team_.usage(engine()); }

 private:
  void carry_out(std::span<const Engine::Order> orders) override { team_.train(engine(), orders); }

  Team& team_;
};

}  // namespace covey::cluster
