// Counter-based random bits: the same key and counter give the same bits on every device.
#pragma once

#include <cstdint>

#define R123_USE_SSE 0
#define R123_USE_AES_NI 0
#include <Random123/philox.h>

#include "base/portable.h"

namespace covey {

struct RandomKey {
  uint32_t low = 0;
  uint32_t high = 0;
};

inline bool operator==(RandomKey a, RandomKey b) {
  return a.low == b.low && a.high == b.high;
}

struct RandomBlock {
  uint32_t words[4];
};

// Philox4x32-10.
COVEY_PORTABLE RandomBlock random_block(RandomKey key, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  const philox4x32_ctr_t bits = philox4x32_R(10, {{a, b, c, d}}, {{key.low, key.high}});
  return {{bits.v[0], bits.v[1], bits.v[2], bits.v[3]}};
}

}  // namespace covey
