// One run's part of a trained wave, as the round loop sees it.
#pragma once

#include <span>
#include <vector>

#include "engine/device_model.h"
#include "engine/workspace.h"
#include "federation/trainer.h"

namespace covey {

class WaveUpdates final : public Updates {
 public:
  struct Member {
    int slot = 0;
    int client = 0;
    int examples = 0;
  };

  // The members' slots are in ascending order, and their rows adjacent.
  WaveUpdates(Workspace& workspace, DeviceModel& model, Wave& wave, std::vector<Member> members,
              const StepWeights& step_weights, int judged_per_example);

  std::span<const ClientReport> reports() const override { return reports_; }
  void add_to_sum(std::span<const float> factors) override;
  Tensors fetch(int index) override;
  double norm(int index) override;

 private:
  Slot& slot_of(size_t index) const { return wave_.slots[members_.at(index).slot]; }

  // The factors are 0 outside members [first, last].
  void combine(std::span<const float> factors, size_t first, size_t last);
  bool is_finite(const Slot& slot) const;
  float decay(const Slot& slot) const;

  Workspace& workspace_;
  DeviceModel& model_;
  Wave& wave_;
  std::vector<Member> members_;
  const StepWeights& step_weights_;
  std::vector<ClientReport> reports_;
};

}  // namespace covey
