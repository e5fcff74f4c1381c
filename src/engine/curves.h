// Each curve's value and slope, as PyTorch defines them, at the kinks too. Every value lets a NaN through.
#pragma once

#include <cmath>

#include "engine/scalar_rules.h"

namespace covey {

COVEY_PORTABLE float clamped(float x, float low, float high) {
  return smaller(larger(x, low), high);
}

COVEY_PORTABLE float normal_cdf(float x) {
  return 0.5F * erfcf(-0.70710678F * x);
}

// The tanh form of GELU is x * sigmoid(kGeluLinear * x + kGeluCubic * x^3).
constexpr float kGeluLinear = 1.59576912F;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

COVEY_PORTABLE float curve_value(Curve::Kind kind, float a, float b, float x) {
  using Kind = Curve::Kind;
  switch (kind) {
    case Kind::Affine:
      return a * x + b;
    case Kind::Clamp:
    case Kind::Hardtanh:
      return clamped(x, a, b);
    case Kind::LeakyRelu:
      return x > 0 ? x : a * x;
    case Kind::Elu:
      return x > 0 ? x : a * expm1f(x);
    case Kind::Softplus:
      return a * x > b ? x : log1pf(expf(a * x)) / a;
    case Kind::Power:
      return powf(x, a);
    case Kind::Gelu:
      return x * normal_cdf(x);
    case Kind::GeluTanh:
      return x * sigmoid_of(x * (kGeluLinear + kGeluCubic * x * x));
    case Kind::Silu:
      return x * sigmoid_of(x);
    case Kind::Tanh:
      return tanhf(x);
    case Kind::Sigmoid:
      return sigmoid_of(x);
    case Kind::Hardswish:
      return x * clamped(x + 3, 0, 6) / 6;
    case Kind::Hardsigmoid:
      return clamped(x + 3, 0, 6) / 6;
    case Kind::Exp:
      return expf(x);
    case Kind::Log:
      return logf(x);
    case Kind::Abs:
      return fabsf(x);
    default:
      return truncf(x);
  }
}

// The slope of x * sigmoid(inner), given that of `inner`.
COVEY_PORTABLE float swish_slope(float x, float inner, float inner_slope) {
  const float gate = sigmoid_of(inner);
  return gate * (1 + x * (1 - gate) * inner_slope);
}

COVEY_PORTABLE float curve_slope(Curve::Kind kind, float a, float b, float x) {
  using Kind = Curve::Kind;
  switch (kind) {
    case Kind::Affine:
      return a;
    case Kind::Clamp:
      return x >= a && x <= b ? 1 : 0;
    case Kind::Hardtanh:
      return x > a && x < b ? 1 : 0;
    case Kind::LeakyRelu:
      return x > 0 ? 1 : a;
    case Kind::Elu:
      return x > 0 ? 1 : a * expf(x);
    case Kind::Softplus:
      return a * x > b ? 1 : sigmoid_of(a * x);
    case Kind::Power:
      return a == 0 ? 0 : a * powf(x, a - 1);
    case Kind::Gelu:
      return normal_cdf(x) + 0.39894228F * x * expf(-0.5F * x * x);
    case Kind::GeluTanh:
      return swish_slope(x, x * (kGeluLinear + kGeluCubic * x * x), kGeluLinear + 3 * kGeluCubic * x * x);
    case Kind::Silu:
      return swish_slope(x, x, 1);
    case Kind::Tanh:
      return 1 - tanhf(x) * tanhf(x);
    case Kind::Sigmoid:
      return sigmoid_of(x) * (1 - sigmoid_of(x));
    case Kind::Hardswish:
      return x <= -3 ? 0 : x < 3 ? x / 3 + 0.5F : 1;
    case Kind::Hardsigmoid:
      return x > -3 && x < 3 ? 1.0F / 6 : 0;
    case Kind::Exp:
      return expf(x);
    case Kind::Log:
      return 1 / x;
    case Kind::Abs:
      return x > 0 ? 1 : x < 0 ? -1 : 0;
    default:
      return 0;
  }
}

}  // namespace covey
