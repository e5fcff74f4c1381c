// The instructions behind activation functions and dropout.
#pragma once

#include "model/instructions/formulas.h"
#include "model/instructions/grid.h"

namespace covey {

struct Pointwise {
  static constexpr const char* kName = "pointwise";

  enum class Function : int {
    Relu,
    Gate,     // `in` where `other` is positive, else 0
    Dropout,  // its own gradient too, since the mask is drawn again from `ordinal`; then Gate, given `other`
    Curve,
    Slope,  // `in` times the curve's slope at `other`
    Add,    // `in` times the curve's a, and `other` times its b
    Multiply,
  };

  Function function = Function::Relu;
  Ref in;
  Ref other;
  Ref out;
  int width = 0;
  float rate = 0;
  int ordinal = 0;
  Curve curve = {};
  Extent images = {1, Extent::Per::BatchRow};

  COVEY_READS(in, other)
  COVEY_WRITES(out)
};

// A short program of those, on arrays of one layout. Each link after the first takes the last one's result in
// place of its `in`, and stores its own only if it has an `out`.
struct Chain {
  static constexpr const char* kName = "chain";
  static constexpr int kMostLinks = 6;

  Pointwise links[kMostLinks];
  int count = 0;

  template <class Visit>
  COVEY_PORTABLE void reads(Visit visit) {
    for (int link = 0; link < count; ++link) links[link].reads(visit);
  }
  template <class Visit>
  COVEY_PORTABLE void writes(Visit visit) {
    for (int link = 0; link < count; ++link) links[link].writes(visit);
  }
};

// Along the middle axis of [outer][size][inner].
struct Softmax : ByLine {
  static constexpr const char* kName = "softmax";

  int outer = 1;
  int size = 1;
  int inner = 1;
  bool logarithm = false;
  Ref in;      // going backward, the output's gradient
  Ref result;  // going backward, the forward pass's output; else None
  Ref out;
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const { return {images, outer, inner, 1, size}; }
  COVEY_READS(in, result)
  COVEY_WRITES(out)
};

}  // namespace covey
