// A trained wave, as the round loop sees it.
#pragma once

#include <span>
#include <vector>

#include "engine/workspace.h"
#include "federation/trainer.h"

namespace covey {

class WaveUpdates final : public Updates {
 public:
  // `tasks` are those of the wave's slots, in order.
  WaveUpdates(Workspace& workspace, DeviceModel& model, Wave& wave, std::span<const ClientTask> tasks,
              const Clients& clients, const StepWeights& step_weights, int judged_per_example);

  std::span<const ClientReport> reports() const override { return reports_; }
  void add_to_sum(std::span<const float> factors) override;
  Tensors fetch(int index) override;
  double norm(int index) override;

 private:
  void combine(std::span<const float> factors, int first, int end);
  bool is_finite(const Slot& slot) const;
  float decay(const Slot& slot) const;

  Workspace& workspace_;
  DeviceModel& model_;
  Wave& wave_;
  const StepWeights& step_weights_;
  std::vector<ClientReport> reports_;
};

}  // namespace covey
