// Most instructions are a function applied at each point of a grid [image][y][x][channel]. Each has one
// definition, in engine/kernels/, and each back end has one loop that walks any grid.
#pragma once

#include "model/ref.h"

namespace covey {

struct Grid {
  Extent images;
  int height = 1;
  int width = 1;
  int channels = 1;
  int depth = 1;  // about how many values a point goes through
  bool in_fours =
      true;  // false if four channels may not be adjacent and aligned, though their count allows it
};

// The bases of grid instructions say what a back end may do with the points.
template <bool kWidePoints, bool kSubgroupPoints>
struct OnGrid {
  static constexpr bool kWide = kWidePoints;           // neighbouring channels may be computed as one vector
  static constexpr bool kSubgroups = kSubgroupPoints;  // several threads may share a point's loops
};

using ByElement = OnGrid<true, false>;
using ByColumn = OnGrid<true, true>;
using ByLine = OnGrid<false, true>;

}  // namespace covey
