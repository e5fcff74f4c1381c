// Working arrays that a thread keeps from one kernel to the next, so that it seldom allocates.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "engine/cpu/simd.h"

namespace covey::cpu {

// Room for `count` floats that starts on a cache line.
inline float* room_in(std::vector<float>& storage, int64_t count) {
  storage.resize(std::max<size_t>(storage.size(), count + kColumnUnit));
  const uintptr_t past_line = std::bit_cast<uintptr_t>(storage.data()) / sizeof(float) % kColumnUnit;
  return storage.data() + (kColumnUnit - past_line);
}

inline float* zeroed(std::vector<float>& storage, int64_t count) {
  float* room = room_in(storage, count);
  std::fill_n(room, count, 0.0F);
  return room;
}

}  // namespace covey::cpu
