// How much a GPU takes on at once, whether it is real or only counted for.
#pragma once

#include "engine/device.h"

namespace covey::cuda {

class GpuSizing : public Device {
 public:
  explicit GpuSizing(int64_t total_bytes) : total_bytes_(total_bytes) {}

  bool reads_host_memory() const final { return false; }
  int most_parallel(int cohort) const final;
  Concurrency training_concurrency(int parallel, int cohort, int64_t bytes_per_slot) const final;
  Concurrency evaluation_concurrency(int parallel, int batches, int64_t bytes_per_lane) const final;
  int evaluation_batch() const final { return 128; }
  int64_t evaluation_bytes() const final;

 private:
  int64_t total_bytes_;
};

// How many slots a step's launches cover. It is a power of two, so that a few graphs serve every step, and
// the last steps of a few large clients still get launches cut to suit.
int slots_of_step(int unfinished, int capacity);

}  // namespace covey::cuda
