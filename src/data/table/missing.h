// Fills in the values that a table lacks.
#pragma once

#include "data/source.h"
#include "tensor/array.h"

namespace covey {

// Replaces each NaN in `x`, float32 of shape [rows, features], and notes that in `reading`. A mean or a
// median is over all rows, and is learnt from training data only.
void fill_missing(Array& x, const SplitSource& source, Reading& reading);

}  // namespace covey
