// Instructions on arrays of any layout: copies, broadcasts, arithmetic and sums.
#pragma once

#include "model/instructions/formulas.h"
#include "model/instructions/grid.h"

namespace covey {

// Counters nest from the first to the last. Those not needed come first, and have size 1.
constexpr int kCounters = 5;

struct Counters {
  int sizes[kCounters] = {1, 1, 1, 1, 1};

  Grid grid(Extent images) const { return {images, sizes[0] * sizes[1] * sizes[2], sizes[3], sizes[4]}; }
};

// How far one tick of each counter moves in an array. A stride of 0 repeats it.
struct Strided {
  Ref ref;
  int row = 0;  // from one example to the next
  int strides[kCounters] = {};

  bool in_fours() const {
    const int last = strides[kCounters - 1];
    return last == 0 || (last == 1 && (row | strides[0] | strides[1] | strides[2] | strides[3]) % 4 == 0);
  }
};

struct Map : ByElement {
  static constexpr const char* kName = "strided_map";

  enum class Function : int {
    Fill,      // constant
    Copy,      // in * constant
    Add,       // in + other * constant
    Multiply,  // in * other
  };

  Function function = Function::Copy;
  float constant = 1;
  Extent images = {1, Extent::Per::BatchRow};
  Counters counters = {};
  Strided out = {};
  Strided in = {};
  Strided other = {};
  bool relu = false;
  Ref gate = {};  // laid out as the output, which becomes 0 where this is not positive

  Grid grid() const {
    Grid result = counters.grid(images);
    result.in_fours = out.in_fours() && in.in_fours() && other.in_fours();
    return result;
  }
  COVEY_READS(in.ref, other.ref, gate)
  COVEY_WRITES(out.ref)
};

// Each output is `scale` times a sum of inputs of the same example.
struct Reduce : ByColumn {
  static constexpr const char* kName = "strided_sum";

  float scale = 1;
  Counters kept = {};
  Strided out = {};
  Strided in = {};
  Counters summed = {};
  Strided terms = {};  // only its strides, which are those of `summed` in the input
  int term_count = 1;
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const {
    Grid result = kept.grid(images);
    result.depth = term_count;
    result.in_fours = out.in_fours() && in.in_fours();
    for (const int stride : terms.strides) result.in_fours = result.in_fours && stride % 4 == 0;
    return result;
  }
  COVEY_READS(in.ref)
  COVEY_WRITES(out.ref)
};

// A function of two arrays, or its gradient in one of them.
struct Pair : ByElement {
  static constexpr const char* kName = "strided_pair";

  enum class Part : int { Value, LeftGradient, RightGradient };

  Pairing pairing = Pairing::Divide;
  Part part = Part::Value;
  Counters counters = {};
  Strided out = {};
  Strided left = {};
  Strided right = {};
  Ref gradient = {};  // of the value, and laid out as the output
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const {
    Grid result = counters.grid(images);
    result.in_fours = out.in_fours() && left.in_fours() && right.in_fours();
    return result;
  }
  COVEY_READS(left.ref, right.ref, gradient)
  COVEY_WRITES(out.ref)
};

// Each output is a sum of products of two arrays of the same example, as in a batched matrix product.
struct Contract : ByColumn {
  static constexpr const char* kName = "contract";

  Counters kept = {};
  Strided out = {};
  Strided left = {};
  Strided right = {};
  Counters summed = {};
  Strided left_terms = {};  // only their strides, which are those of `summed`
  Strided right_terms = {};
  int term_count = 1;
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const {
    Grid result = kept.grid(images);
    result.depth = term_count;
    result.in_fours = out.in_fours() && left.in_fours() && right.in_fours();
    for (int level = 0; level < kCounters; ++level) {
      result.in_fours = result.in_fours &&
                        (left.strides[kCounters - 1] == 0 || left_terms.strides[level] % 4 == 0) &&
                        (right.strides[kCounters - 1] == 0 || right_terms.strides[level] % 4 == 0);
    }
    return result;
  }
  COVEY_READS(left.ref, right.ref)
  COVEY_WRITES(out.ref)
};

}  // namespace covey
