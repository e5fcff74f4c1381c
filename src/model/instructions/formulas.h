// Every elementwise function, in one line each. Values and slopes are PyTorch's, at the kinks too, and let a
// NaN through. The names that they use are in engine/elementary.h.
#pragma once

// clang-format off

// Of x, with the settings a and b: its kind, PyTorch's name if it has no settings, its value and its slope.
#define COVEY_CURVES(ROW)                                                                                      \
  ROW(Affine, "", a * x + b, a)                                                                                \
  ROW(Clamp, "", clamped(x, a, b), x >= a && x <= b)                                                           \
  ROW(Hardtanh, "", clamped(x, a, b), x > a && x < b)                                                          \
  ROW(LeakyRelu, "", x > 0 ? x : a * x, x > 0 ? 1 : a)                                                         \
  ROW(Elu, "", x > 0 ? x : a * expm1f(x), x > 0 ? 1 : a * exp_of(x))                                           \
  ROW(Softplus, "", a * x > b ? x : log1pf(exp_of(a * x)) / a, a * x > b ? 1 : sigmoid_of(a * x))              \
  ROW(Power, "", powf(x, a), a == 0 ? 0 : a * powf(x, a - 1))                                                  \
  ROW(Huber, "", fabsf(x) < a ? x * x / (2 * a) : fabsf(x) - a / 2, fabsf(x) < a ? x / a : sign_of(x))         \
  ROW(Gelu, "", x * normal_cdf(x), normal_cdf(x) + 0.39894228F * x * exp_of(-0.5F * x * x))                    \
  ROW(GeluTanh, "", x * sigmoid_of(gelu_inner(x)), swish_slope(x, gelu_inner(x), gelu_inner_slope(x)))         \
  ROW(Length, "", sqrtf(x), x == 0 ? 0 : 0.5F / sqrtf(x))                                                      \
  ROW(Cube, "", x * x * x, 3 * x * x)                                                                          \
  ROW(Square, "square", x * x, 2 * x)                                                                          \
  ROW(Sqrt, "sqrt", sqrtf(x), 0.5F / sqrtf(x))                                                                 \
  ROW(Rsqrt, "rsqrt", 1 / sqrtf(x), -0.5F / (x * sqrtf(x)))                                                    \
  ROW(Reciprocal, "reciprocal", 1 / x, -1 / (x * x))                                                           \
  ROW(Silu, "silu", x * sigmoid_of(x), swish_slope(x, x, 1))                                                   \
  ROW(Tanh, "tanh", tanh_of(x), 1 - tanh_of(x) * tanh_of(x))                                                   \
  ROW(Sigmoid, "sigmoid", sigmoid_of(x), sigmoid_of(x) * (1 - sigmoid_of(x)))                                  \
  ROW(LogSigmoid, "log_sigmoid", smaller(x, 0.0F) - log1pf(exp_of(-fabsf(x))), sigmoid_of(-x))                 \
  ROW(Hardswish, "hardswish", x * clamped(x + 3, 0, 6) / 6, x <= -3 ? 0 : x < 3 ? x / 3 + 0.5F : 1)            \
  ROW(Hardsigmoid, "hardsigmoid", clamped(x + 3, 0, 6) / 6, x > -3 && x < 3 ? 1.0F / 6 : 0)                    \
  ROW(Exp, "exp", exp_of(x), exp_of(x))                                                                        \
  ROW(Expm1, "expm1", expm1f(x), exp_of(x))                                                                    \
  ROW(Log, "log", logf(x), 1 / x)                                                                              \
  ROW(Log1p, "log1p", log1pf(x), 1 / (1 + x))                                                                  \
  ROW(Erf, "erf", erff(x), 1.12837917F * exp_of(-x * x))                                                       \
  ROW(Sin, "sin", sin_of(x), cos_of(x))                                                                        \
  ROW(Cos, "cos", cos_of(x), -sin_of(x))                                                                       \
  ROW(Abs, "abs", fabsf(x), sign_of(x))                                                                        \
  ROW(Sign, "sign", sign_of(x), 0)                                                                             \
  ROW(Truncate, "trunc", truncf(x), 0)                                                                         \
  ROW(Floor, "floor", floorf(x), 0)                                                                            \
  ROW(Ceil, "ceil", ceilf(x), 0)                                                                               \
  ROW(Round, "round", rintf(x), 0)                                                                             \
  ROW(Not, "logical_not", x == 0, 0)                                                                           \
  ROW(IsNan, "isnan", !(fabsf(x) <= HUGE_VALF), 0)                                                             \
  ROW(IsInfinite, "isinf", fabsf(x) == HUGE_VALF, 0)

// Of x and y: its kind, PyTorch's name, its value, and its gradients in x and in y, given that of its value, g.
#define COVEY_PAIRINGS(ROW)                                                                                    \
  ROW(Divide, "", x / y, g / y, -g * (x / y) / y)                                                              \
  ROW(Power, "", powf(x, y), y == 0 ? 0 : g * y * powf(x, y - 1), x == 0 && y >= 0 ? 0 : g * powf(x, y) * logf(x)) \
  ROW(KeepIf, "", y != 0 ? x : 0, y != 0 ? g : 0, 0)                                                           \
  ROW(KeepUnless, "", y == 0 ? x : 0, y == 0 ? g : 0, 0)                                                       \
  ROW(Maximum, "maximum", x >= y ? x : x < y ? y : x + y, x == y ? g / 2 : x > y ? g : 0, x == y ? g / 2 : x < y ? g : 0) \
  ROW(Minimum, "minimum", x <= y ? x : x > y ? y : x + y, x == y ? g / 2 : x < y ? g : 0, x == y ? g / 2 : x > y ? g : 0) \
  ROW(Remainder, "remainder", remainder_of(x, y), g, -g * floorf(x / y))                                       \
  ROW(FloorDivide, "floor_divide", rintf((x - remainder_of(x, y)) / y), 0, 0)                                  \
  ROW(TimesLog, "xlogy", x == 0 ? 0 : x * logf(y), x == 0 && y <= 0 ? 0 : g * logf(y), g * x / y)              \
  ROW(Equal, "eq", x == y, 0, 0)                                                                               \
  ROW(Unequal, "ne", x != y, 0, 0)                                                                             \
  ROW(Less, "lt", x < y, 0, 0)                                                                                 \
  ROW(AtMost, "le", x <= y, 0, 0)                                                                              \
  ROW(Greater, "gt", x > y, 0, 0)                                                                              \
  ROW(AtLeast, "ge", x >= y, 0, 0)                                                                             \
  ROW(And, "logical_and", x != 0 && y != 0, 0, 0)                                                              \
  ROW(Or, "logical_or", x != 0 || y != 0, 0, 0)                                                                \
  ROW(Xor, "logical_xor", (x != 0) != (y != 0), 0, 0)

// clang-format on

#define COVEY_KIND_OF(kind, ...) kind,

namespace covey {

struct Curve {
  enum class Kind : int { COVEY_CURVES(COVEY_KIND_OF) Count };

  Kind kind = Kind::Affine;
  float a = 0;
  float b = 0;
};

enum class Pairing : int { COVEY_PAIRINGS(COVEY_KIND_OF) Count };

}  // namespace covey
