// The one matrix product behind dense layers, convolutions and all their gradients.
//
// An operand is a matrix only in how it is indexed. Its elements lie in an array
// [image][y][x][channel], and each of its two axes walks that array by up to three nested counters. So the
// patches of a convolution are a matrix without ever being copied out. Positions off the image read as 0.
#pragma once

#include "model/instructions/pooling.h"

namespace covey {

// How far one tick of a counter moves.
struct Move {
  int image = 0;
  int y = 0;
  int x = 0;
  int channel = 0;
};

// index = (outer counter * middle + middle counter) * inner + inner counter
struct Axis {
  int middle = 1;
  int inner = 1;
  Move moves[3] = {};  // outer, middle, inner
};

struct Operand {
  Ref ref;
  int height = 1;
  int width = 1;
  int channels = 1;
  int top = 0;  // where both axes start
  int left = 0;
  Axis free = {};      // m for the left operand, n for the right
  Axis summed = {};    // k
  bool plain = false;  // an ordinary matrix, perhaps transposed
};

// As Pointwise's, on an output that fills its buffer.
struct DropoutMask {
  float rate = 0;  // 0 for none
  int ordinal = 0;
  bool is_in_gate = false;  // the gate is 0 wherever the mask is, so nothing need be drawn
};

// What happens to each sum on its way out, in this order.
struct Epilogue {
  enum class Addend : int { None, Output, DecayedOutput };

  bool scale_by_age = false;     // column j, a past row, by the weight that its gradient has by now
  Addend addend = Addend::None;  // decayed: times the weight that the starting weights have by now
  Ref bias = {};
  bool relu = false;
  DropoutMask dropout = {};
  Ref gate = {};  // shaped as the output, which becomes 0 where this is not positive

  // The sum is the gradient of the output, a weight, and makes one SGD step on it in place.
  bool descend = false;
  Ref velocity = {};
  Ref anchor = {};  // the weight at the round's start
};

// out[m][n] = sum over k of a(m, k) * b(n, k)
struct MatMul {
  static constexpr const char* kName = "matmul";

  enum class Scope : int {
    Client,  // once for each client
    Cohort,  // the same, but `b` is shared, so all clients' rows may be stacked; only bias and relu apply
    Wave,    // once
  };

  Extent m;
  Extent n;
  Extent k;
  Operand a;
  Operand b;
  Ref out = {};
  int out_stride = 0;
  Epilogue epilogue = {};
  Scope scope = Scope::Client;
  Pooling pooling = {};

  template <class Visit>
  COVEY_PORTABLE void reads(Visit visit) {
    visit_each(visit, a.ref, b.ref, epilogue.bias, epilogue.gate, epilogue.anchor);
    if (pooling.of != Pooling::Of::Output) visit(pooling.choice);
  }

  template <class Visit>
  COVEY_PORTABLE void writes(Visit visit) {
    visit_each(visit, out, epilogue.velocity);
    if (pooling.of == Pooling::Of::Output) visit(pooling.choice);
  }
};

// A row-major matrix with rows `stride` apart, summed along its rows or down its columns.
inline Operand summed_along_rows(Ref ref, int stride) {
  Operand operand{ref};
  operand.channels = stride;
  operand.free.moves[0].image = 1;
  operand.summed.moves[0].channel = 1;
  operand.plain = true;
  return operand;
}

inline Operand transposed(Operand operand) {
  const Axis free = operand.free;
  operand.free = operand.summed;
  operand.summed = free;
  return operand;
}

inline Operand summed_down_columns(Ref ref, int stride) {
  return transposed(summed_along_rows(ref, stride));
}

// Whether neighbours on this axis are neighbours in memory.
inline bool runs_along_channels(const Axis& axis) {
  return axis.moves[0].channel != 0 || axis.moves[1].channel != 0 || axis.moves[2].channel != 0;
}

// Whether the left operand is a row of ones, as for every bias's gradient.
inline bool sums_columns(const MatMul& product) {
  return product.a.ref.space == Space::One && product.b.plain && runs_along_channels(product.b.free);
}

// A move's length in floats, in images of this size.
inline int stride_of(const Move& move, int height, int width, int channels) {
  return ((move.image * height + move.y) * width + move.x) * channels + move.channel;
}

}  // namespace covey
