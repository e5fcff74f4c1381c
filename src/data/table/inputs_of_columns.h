// From one value for each column of a table to the inputs of a model.
#pragma once

#include <span>

#include "data/table/feature_column.h"
#include "tensor/array.h"

namespace covey {

// `x` is float32, with a value for each of the `columns`, and `file_rows` say how many rows came from each
// file. Leaves out row numbers, fills in what is missing and spreads out categories, and notes all that in
// `reading`.
void make_inputs(Array& x, std::vector<FeatureColumn> columns, std::span<const int64_t> file_rows,
                 const SplitSource& source, Reading& reading);

}  // namespace covey
