// The arrays of a split beside its inputs and labels.
#pragma once

#include <map>
#include <string>

#include "data/dataset.h"
#include "tensor/array.h"

namespace covey {

// The first split says which there are.
void keep_named_arrays(const std::map<std::string, Array>& arrays, bool is_first, Dataset& dataset,
                       Examples& examples);

// Gives the array a place in each example's row of targets. Null if there is none of that name. Throws bad
// input if a split lacks it, or it cannot be computed with.
const NamedArray* ask_for_array(Dataset& dataset, const std::string& name, bool as_integers);

}  // namespace covey
