// The loops that walk a grid. Part of simd_loops.cpp, and so compiled once for each instruction set.
#pragma once

#include "engine/cpu/simd.h"
#include "engine/kernels/all.h"

namespace covey::cpu {
namespace {

// Flattened, since a lambda left out of line would be shared between the instruction sets.
template <class Op, class Vector>
[[gnu::flatten]] void walk_pixels(const Op& shared_op, const PixelRange& range) {
  const Op op = shared_op;  // a copy, which the stores cannot alias
  const Grid grid = range.grid;
  GridPoint at{range.frame,
               range.slot,
               range.begin / grid.width / grid.height,
               range.begin / grid.width % grid.height,
               range.begin % grid.width,
               0};
  for (int left = range.end - range.begin; left > 0; --left) {
    at.channel = 0;
    if constexpr (Op::kWide) {
      for (; at.channel + kLanesOf<Vector> <= grid.channels; at.channel += kLanesOf<Vector>) {
        compute<Vector>(op, at, Solo{});
      }
    }
    for (; at.channel < grid.channels; ++at.channel) compute<float>(op, at, Solo{});
    if (++at.x < grid.width) continue;
    at.x = 0;
    if (++at.y < grid.height) continue;
    at.y = 0;
    ++at.image;
  }
}

template <class Vector, class... Ops>
constexpr GridLoops<Ops...> grid_loops(const GridLoops<Ops...>* /*type*/) {
  return {GridLoop<Ops>{walk_pixels<Ops, Vector>}...};
}

}  // namespace
}  // namespace covey::cpu
