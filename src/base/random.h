// Keys and streams of random numbers. Stored runs depend on these exact draws, so they never change, and
// none comes from the standard library, whose distributions differ between versions.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/philox.h"

namespace covey {

// A key that is independent of its parent and of its siblings.
RandomKey derive(RandomKey parent, uint64_t number);
RandomKey derive(RandomKey parent, std::string_view name);

// The root of all draws made for one purpose, such as "cohort".
RandomKey seed_key(uint64_t seed, std::string_view purpose);

class RandomStream {
 public:
  explicit RandomStream(RandomKey key) : key_(key) {}

  uint32_t bits() {
    if (used_ % 4 == 0) block_ = random_block(key_, used_ / 4, used_ >> 34, 0, 0);
    return block_.words[used_++ % 4];
  }

  // Exactly uniform in [0, bound).
  uint32_t below(uint32_t bound);

  // In (0, 1).
  double uniform() { return (bits() + 0.5) * 0x1p-32; }

  double normal();

  // The logarithm of a Gamma(shape, 1) draw. The draw itself underflows for small shapes.
  double log_gamma(double shape);

  template <class T>
  void shuffle(std::span<T> items) {
    for (size_t count = items.size(); count > 1; --count) std::swap(items[count - 1], items[below(count)]);
  }

 private:
  RandomKey key_;
  uint64_t used_ = 0;
  RandomBlock block_{};
};

}  // namespace covey
