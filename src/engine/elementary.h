// The functions of one number that formulas use. On the host the common ones have no branch and no call, so
// that loops over them are vectorised. Each lets a NaN through.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"

namespace covey {

COVEY_PORTABLE float clamped(float x, float low, float high) {
  return smaller(larger(x, low), high);
}

COVEY_PORTABLE float sign_of(float x) {
  return x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F;
}

// With the sign of `y`, as in Python.
COVEY_PORTABLE float remainder_of(float x, float y) {
  const float rest = fmodf(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

#ifdef __CUDA_ARCH__

COVEY_PORTABLE float exp_of(float x) {
  return expf(x);
}
COVEY_PORTABLE float tanh_of(float x) {
  return tanhf(x);
}
COVEY_PORTABLE float normal_cdf(float x) {
  return 0.5F * erfcf(-0.70710678F * x);
}

// In half turns, from -1 to 1. sinf's own reduction would need local memory.
COVEY_PORTABLE float half_turns_of(float x) {
  const double turns = x * 0.15915494309189535;
  return static_cast<float>(2 * (turns - rint(turns)));
}
COVEY_PORTABLE float sin_of(float x) {
  return sinpif(half_turns_of(x));
}
COVEY_PORTABLE float cos_of(float x) {
  return cospif(half_turns_of(x));
}

#else

COVEY_PORTABLE float sin_of(float x) {
  return sinf(x);
}
COVEY_PORTABLE float cos_of(float x) {
  return cosf(x);
}

// 2^n times Taylor's series of what is left, which is at most half of ln 2.
COVEY_PORTABLE float exp_of(float x) {
  // Adding this rounds to a whole number, and leaves that in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  x = clamped(x, -110, 90);
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * 0x1.62ep-1F - n * 3.19461849e-5F;
  const float series =
      1 +
      r * (1 + r * (0.5F + r * (1.0F / 6 +
                                r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)))))));
  // In two factors, so that the product overflows and underflows as it should.
  const uint32_t exponents =
      __builtin_bit_cast(uint32_t, shifted) - __builtin_bit_cast(uint32_t, kRounder) + 2 * 127;
  const uint32_t half = exponents / 2;
  return series * __builtin_bit_cast(float, half << 23) * __builtin_bit_cast(float, (exponents - half) << 23);
}

// Near 0 the exponential would cancel, so Taylor's series is used.
COVEY_PORTABLE float tanh_of(float x) {
  const float s = x * x;
  const float near =
      x + x * s *
              (-1.0F / 3 +
               s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835 + s * (-1382.0F / 155925 +
                                                                             s * (21844.0F / 6081075))))));
  const float far = 1 - 2 / (exp_of(2 * fabsf(x)) + 1);
  return s < 0.16F ? near : x < 0 ? -far : far;
}

// By formula 7.1.26 of Abramowitz and Stegun, to within 1e-7.
COVEY_PORTABLE float normal_cdf(float x) {
  const float t = 1 / (1 + 0.3275911F * 0.70710678F * fabsf(x));
  const float series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = 0.5F * series * exp_of(-0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

#endif

COVEY_PORTABLE float sigmoid_of(float x) {
  return 1 / (1 + exp_of(-x));
}

// The tanh form of GELU is x * sigmoid(gelu_inner(x)).
COVEY_PORTABLE float gelu_inner(float x) {
  return 1.59576912F * x * (1 + 0.044715F * x * x);
}

COVEY_PORTABLE float gelu_inner_slope(float x) {
  return 1.59576912F * (1 + 3 * 0.044715F * x * x);
}

// The slope of x * sigmoid(inner), given that of `inner`.
COVEY_PORTABLE float swish_slope(float x, float inner, float inner_slope) {
  const float gate = sigmoid_of(inner);
  return gate * (1 + x * (1 - gate) * inner_slope);
}

}  // namespace covey
