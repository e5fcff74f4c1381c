// DP-SGD. A run of steps makes a batch.
#pragma once

#include "model/instructions/weights.h"

namespace covey {

// Of a row, in `Frame::marks`. A batch that drew no example has one row, which counts for nothing.
// The last row of a step also has the number of rows in the next, times kNextRow.
enum RowMark : int { kEndsBatch = 1, kStandsIn = 2, kNextRow = 4 };

// The squared norm of the outer product of two arrays, which is a dense layer's gradient.
struct OuterSquares : ByLine {
  static constexpr const char* kName = "outer_squares";

  Extent example;
  int left_count = 0;
  int right_count = 0;
  Ref left;
  Ref right;
  Ref out;

  Grid grid() const { return {example, 1, 1, 1, left_count + right_count}; }
  COVEY_READS(left, right)
  COVEY_WRITES(out)
};

// From the parts of the gradient's squared norm, sets the slot's `example_share`, and what follows the step.
struct WeighExample : ByLine {
  static constexpr const char* kName = "weigh_example";

  Extent example;
  int count = 0;
  Ref parts;
  Ref numbers;

  Grid grid() const { return {example, 1, 1, 1, count}; }
  COVEY_READS(parts, numbers)
  template <class Visit>
  COVEY_PORTABLE void writes(Visit /*visit*/) {}
};

// Multiplies by that share. A share of 0 gives zeros, even of a NaN.
struct ScaleExample : ByElement {
  static constexpr const char* kName = "scale_example";

  Extent example;
  int count = 0;
  bool adds = false;  // to what `out` holds
  Ref in;
  Ref out;
  bool only_clears = false;  // any other share counts as 1

  Grid grid() const { return {example, 1, 1, count}; }
  COVEY_READS(in)
  COVEY_WRITES(out)
};

// Starts a batch's total with Gaussian noise, from ChaCha20 under the client's own key.
struct StartTotal : ByLine {
  static constexpr const char* kName = "start_total";
  static constexpr int kBlocks = 32;
  static constexpr int kFloats = 16 * kBlocks;  // of a point; `count` is a multiple

  Extent when;
  int count = 0;
  Ref numbers;
  Ref total;

  Grid grid() const { return {when, 1, count / kFloats, 1, kFloats}; }
  COVEY_READS(numbers)
  COVEY_WRITES(total)
};

}  // namespace covey
