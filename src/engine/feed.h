// Puts examples where a device's kernels can read them.
#pragma once

#include <span>
#include <vector>

#include "data/dataset.h"
#include "engine/device.h"

namespace covey {

// Examples stay on the device if they take at most half of its free memory. Otherwise each wave's are
// copied in before it runs, as are the patches that it trains on. A copy of a feed shares the examples, and
// has its own room for waves.
class Feed {
 public:
  Feed(Device& device, const Dataset& dataset, const Examples& examples);

  // What `reserve` will allocate for each slot.
  int64_t bytes_per_slot(const Plan& plan) const;

  // Makes room for waves of up to `slots` clients, and points the frame at the data.
  void reserve(const Plan& plan, int64_t slots, Frame& frame);

  // `order` holds the example of each row. Returns where the kernels will find each.
  std::vector<int32_t> load(std::span<const Slot> slots, std::span<const int32_t> order);

 private:
  int64_t bytes_per_example() const;
  bool cuts_patches(const Plan& plan) const;
  int64_t staged_examples(const Plan& plan) const;
  void read_ahead(std::span<const int32_t> order) const;
  std::vector<int32_t> stage(std::span<const int32_t> order);
  std::vector<int32_t> stage_patches(std::span<const Slot> slots, std::span<const int32_t> order);

  Device& device_;
  const Examples& examples_;
  int64_t target_width_;                             // with the named arrays
  std::shared_ptr<const LargeArray<float>> joined_;  // empty unless there are any of those
  std::span<const float> target_rows_;
  bool staged_ = false;
  bool cuts_ = false;  // once it is reserved
  std::shared_ptr<void> scale_;
  std::shared_ptr<void> shift_;
  std::shared_ptr<void> values_;
  std::shared_ptr<void> labels_;
  std::shared_ptr<void> targets_;
};

}  // namespace covey
