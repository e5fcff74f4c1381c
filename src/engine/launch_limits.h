// What one launch can hold. The plan and the kernels must agree on it.
#pragma once

#include "model/instructions.h"

namespace covey {

// As many as fit in a kernel's arguments.
constexpr int kMostJoinedSums = 15;
constexpr int kMostImageStages = 8;

// `List`, given every instruction that can be one of an image's stages.
template <template <class...> class List>
using WithImageStages = List<Map, MaxPool, MaxPoolGradient, Fold, CellMoments, PoolMoments, Normalize,
                             CellGradients, PoolGradients, NormalizeGradient>;

}  // namespace covey
