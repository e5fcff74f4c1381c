// Instructions that choose along the middle axis of [outer][position][inner].
#pragma once

#include "model/instructions/grid.h"

namespace covey {

struct Lines {
  int outer = 1;
  int inputs = 1;
  int outputs = 1;
  int inner = 1;
};

// Each output is a fixed weighted sum of a few inputs. The table has where each output's terms start in it,
// then where the last one's end, and then the terms: an input and its weight.
struct Resample : ByElement {
  static constexpr const char* kName = "resample";

  Lines lines;
  Ref table;
  Ref in;
  Ref out;
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const { return {images, lines.outer, lines.outputs, lines.inner}; }
  COVEY_READS(table, in)
  COVEY_WRITES(out)
};

// Each output is the input that its own index names. A bad index sets the slot's
// `stray_index`. Going backward, one point adds up all of a line, so no two threads meet at a sum.
struct Take : OnGrid<false, false> {
  static constexpr const char* kName = "take";

  Lines lines;
  bool backward = false;  // then `in` is the gradient of the output
  Ref indices;
  Ref in;
  Ref out;
  Extent images = {1, Extent::Per::BatchRow};

  Grid grid() const { return {images, lines.outer, backward ? 1 : lines.outputs, lines.inner}; }
  COVEY_READS(indices, in)
  COVEY_WRITES(out)
};

}  // namespace covey
