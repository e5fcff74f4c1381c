// The formulas of model/instructions/formulas.h, as functions.
#pragma once

#include "engine/scalar_rules.h"

namespace covey {

// NOLINTBEGIN(bugprone-branch-clone): several formulas have no slope
#define COVEY_VALUE_CASE(kind, name, value, ...) \
  case Kind::kind:                               \
    return static_cast<float>(value);
#define COVEY_SLOPE_CASE(kind, name, value, slope) \
  case Kind::kind:                                 \
    return static_cast<float>(slope);
#define COVEY_GRADIENT_CASE(kind, name, value, left, right) \
  case Kind::kind:                                          \
    return is_left ? static_cast<float>(left) : static_cast<float>(right);

COVEY_PORTABLE float curve_value(Curve::Kind kind, float a, float b, float x) {
  using Kind = Curve::Kind;
  switch (kind) {
    COVEY_CURVES(COVEY_VALUE_CASE)
    default:
      return NAN;
  }
}

COVEY_PORTABLE float curve_slope(Curve::Kind kind, float a, float b, float x) {
  using Kind = Curve::Kind;
  switch (kind) {
    COVEY_CURVES(COVEY_SLOPE_CASE)
    default:
      return NAN;
  }
}

COVEY_PORTABLE float pair_value(Pairing kind, float x, float y) {
  using Kind = Pairing;
  switch (kind) {
    COVEY_PAIRINGS(COVEY_VALUE_CASE)
    default:
      return NAN;
  }
}

COVEY_PORTABLE float pair_gradient(Pairing kind, bool is_left, float x, float y, float g) {
  using Kind = Pairing;
  switch (kind) {
    COVEY_PAIRINGS(COVEY_GRADIENT_CASE)
    default:
      return NAN;
  }
}
// NOLINTEND(bugprone-branch-clone)

}  // namespace covey
