// The sizes of the pieces in which tensors travel.
#pragma once

#include <algorithm>
#include <cstdint>

namespace covey::net {

constexpr int kLargestChunk = 1 << 20;
constexpr int kSmallestChunk = 16 << 10;

// Small enough for all of these sites' chunks to fit in memory at once.
inline int chunk_bytes_for(size_t sites) {
  constexpr size_t kBudget = 16 << 20;
  return static_cast<int>(
      std::clamp<size_t>(kBudget / std::max<size_t>(1, sites), kSmallestChunk, kLargestChunk));
}

}  // namespace covey::net
