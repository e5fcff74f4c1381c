// A plan with the device memory to run waves of it.
#pragma once

#include <span>
#include <vector>

#include "engine/device.h"
#include "engine/feed.h"
#include "engine/model_arrays.h"
#include "engine/plan.h"
#include "engine/step_weights.h"

namespace covey {

// For a slot whose `stray_index` is set.
constexpr const char* kStrayIndex =
    "gives an embedding an index that is not in its table, or has a label or a position out of range";
constexpr const char* kStrayIndexHint =
    "indices and labels are whole numbers from 0, below the number of rows or outputs; enlarge the embedding "
    "or the last layer, or number the data again";

// The clients of one wave, on the host.
struct Wave {
  std::vector<Slot> slots;
  std::vector<int32_t> order;

  // Starts a client whose rows the caller then appends to `order`.
  Slot& add_client(int examples, int steps, int batch);

  // Slots must be in order of falling step count to run. This puts them so, and returns each one's new place.
  std::vector<int> sort_slots();
};

class Workspace {
 public:
  struct Footprint {
    int64_t per_slot = 0;
    int64_t per_lane = 0;

    double bytes(const Concurrency& concurrency) const {
      return static_cast<double>(per_slot) * concurrency.slots +
             static_cast<double>(per_lane) * concurrency.lanes;
    }
  };

  static Footprint footprint(const Plan& plan, const Feed& feed);

  // The device, the models and the feed must outlive the workspace.
  Workspace(Device& device, Plan plan, const ModelArrays& models, Feed& feed, const Concurrency& concurrency);

  const Plan& plan() const { return plan_; }
  int capacity() const { return capacity_; }

  void set_step_weights(int run, const StepWeights& weights);

  // Null for none.
  void set_offset(int run, const Tensors* offset);

  // Runs every client of the wave to its end, and brings their slots up to date.
  void run(Wave& wave);

  // The two halves of that. The second returns what waits for the slots, and not for what is queued after it.
  void start(const Wave& wave);
  std::function<void()> start_reading(Wave& wave);

  // Gives the device the factors of the wave's slots, where they have changed since it started.
  void update_factors(const Wave& wave);

  // Adds one run's sound updates, each times its factor, to that run's sum.
  void combine(const WaveShare& share) { executor_->combine(share); }

  // On the device, as the last `combine` of that run left them.
  const FactorTotals* totals(int run) const { return data_of<FactorTotals>(totals_) + run; }

 private:
  int64_t table_floats() const { return int64_t{plan_.client_rows} + 1; }
  int64_t slot_bytes() const { return capacity_ * int64_t{sizeof(Slot)}; }
  void bind_ref(Ref& ref, const ModelArrays& models) const;

  Device& device_;
  Plan plan_;
  Feed& feed_;
  int capacity_;
  int64_t row_capacity_;
  Memory wave_;  // the slots and then the order, so that one upload brings both
  Memory totals_;
  Memory one_;
  Memory scratch_;
  Memory kept_;
  Memory local_;
  Memory velocity_;
  Memory variance_;
  Memory gradient_;
  Memory offsets_;  // for each run
  Memory age_weights_;
  Memory base_weights_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace covey
