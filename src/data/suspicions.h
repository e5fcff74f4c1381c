// Signs that data which is well-formed is not what its owner meant.
#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"

namespace covey {

struct ValueRange {
  float low = 0;
  float high = 0;
};

// Of the values as a model sees them, scaled and standardised. There must be at least one example.
ValueRange value_range(const Dataset& dataset, const Examples& examples);

// Warnings of names that look like slips, and of test data that does not look like the training data.
std::vector<std::string> suspicions(const Dataset& dataset);

// Throws bad input if the two splits are plainly in different units.
void refuse_unlike_scales(const Dataset& dataset);

}  // namespace covey
