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
  std::vector<int32_t> marks;  // of each row, under `Plan::clips_examples`
  std::vector<float> numbers;  // `Plan::number_floats` for each slot

  // Starts a client whose rows the caller then appends to `order`.
  Slot& add_client(int examples, int steps, int batch);

  // Launches cover fewest slots if those are in order of falling step count. This puts them so, and returns
  // each one's new place.
  std::vector<int> sort_slots();
};

// What a workspace uses and does not own. It must outlive the workspace.
struct SharedMemory {
  const ModelArrays& models;
  float* states = nullptr;  // records, `Plan::state_floats` apart
  float* local = nullptr;   // for an evaluation of the clients' own weights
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

  // The device must outlive the workspace.
  Workspace(Device& device, Plan plan, const SharedMemory& shared, Feed feed, const Concurrency& concurrency);

  // Binds another plan of the same sizes to the same memory.
  std::unique_ptr<Executor> bind(Plan plan);

  float* local() const { return data_of<float>(local_); }
  const Plan& plan() const { return plan_; }
  int capacity() const { return capacity_; }

  void set_step_weights(int run, const StepWeights& weights);

  // Runs every client of the wave to its end, and brings their slots up to date. `other` is one from `bind`.
  void run(Wave& wave, Executor* other = nullptr);

  // Those of the wave's rows, where the plan keeps them.
  std::vector<float> outputs(const Wave& wave);

  // The two halves of that. The second returns what waits for the slots, and not for what is queued after it.
  void start(const Wave& wave, Executor* other = nullptr);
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
  void bind_ref(Ref& ref) const;

  Device& device_;
  Plan plan_;
  SharedMemory shared_;
  Feed feed_;
  Concurrency concurrency_;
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
  Memory anchor_;
  Memory total_;
  Memory numbers_;
  Memory marks_;
  Memory age_weights_;
  Memory base_weights_;
  Frame frame_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace covey
