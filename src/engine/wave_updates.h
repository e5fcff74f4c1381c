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
              int judged_per_example);

  // Queues the sum under the factors that the wave started with, and the model's step along it. `add_to_sum`
  // and the step then only catch up.
  void sum_and_step_ahead(const ServerRule& rule);

  // Once the wave's slots are back from the device.
  void read_reports();

  std::span<const ClientReport> reports() const override { return reports_; }
  void add_to_sum(std::span<const UpdateFactor> factors) override;
  void add_to_side_sum(int side, std::span<const UpdateFactor> factors) override;
  Tensors fetch(int index) override;
  double norm(int index) override;

 private:
  Slot& slot_of(size_t index) const { return wave_.slots[members_.at(index).slot]; }

  // The factors are 0 outside members [first, last].
  WaveShare share(size_t first, size_t last) const;
  void combine(std::span<const UpdateFactor> factors, size_t first, size_t last, int sum = 0);

  Workspace& workspace_;
  DeviceModel& model_;
  Wave& wave_;
  std::vector<Member> members_;
  int judged_per_example_;
  bool is_summed_ = false;
  std::vector<ClientReport> reports_;
};

}  // namespace covey
