// Working arrays that a thread keeps from one kernel to the next, so that it seldom allocates.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/machine.h"
#include "engine/cpu/simd.h"

namespace covey::cpu {

// Room for `count` floats that starts on a cache line.
inline float* room_in(std::vector<float>& storage, int64_t count) {
  storage.resize(std::max<size_t>(storage.size(), count + kColumnUnit));
  const uintptr_t past_line = std::bit_cast<uintptr_t>(storage.data()) / sizeof(float) % kColumnUnit;
  return storage.data() + (kColumnUnit - past_line);
}

// For what should fill a cache. Small pages fall on its sets unevenly, and so push each other out.
inline float* room_on_huge_pages(std::vector<float>& storage, int64_t count) {
  constexpr int64_t kPageFloats = (2 << 20) / sizeof(float);
  if (count < kPageFloats / 8) return room_in(storage, count);
  const auto needed = static_cast<size_t>(round_up(count, kPageFloats) + kPageFloats);
  if (storage.size() < needed) storage = large_vector<float>(needed);
  const uintptr_t past_page = std::bit_cast<uintptr_t>(storage.data()) / sizeof(float) % kPageFloats;
  return storage.data() + (kPageFloats - past_page);
}

inline float* zeroed(std::vector<float>& storage, int64_t count) {
  float* room = room_in(storage, count);
  std::fill_n(room, count, 0.0F);
  return room;
}

}  // namespace covey::cpu
