#include "engine/cuda/gpu_sizing.h"

#include <algorithm>
#include <bit>

#include "base/units.h"

namespace covey::cuda {
namespace {

// Clients are a grid's y or z, which end at 65,535.
constexpr int kMostSlots = 32768;

}  // namespace

int GpuSizing::most_parallel(int cohort) const {
  return std::min(cohort, kMostSlots);
}

Concurrency GpuSizing::training_concurrency(int parallel, int cohort, int64_t /*bytes_per_slot*/) const {
  const int slots = std::min(parallel, most_parallel(cohort));
  return {slots, slots, 1};
}

Concurrency GpuSizing::evaluation_concurrency(int /*parallel*/, int batches, int64_t bytes_per_lane) const {
  const auto slots =
      static_cast<int>(std::clamp<int64_t>(evaluation_bytes() / bytes_per_lane, 1, std::min(batches, 128)));
  return {slots, slots, 1};
}

int64_t GpuSizing::evaluation_bytes() const {
  return std::min(total_bytes_ / 64, 256 * kMiB);
}

int slots_of_step(int unfinished, int capacity) {
  return std::min(capacity, static_cast<int>(std::bit_ceil(static_cast<unsigned>(unfinished))));
}

}  // namespace covey::cuda
