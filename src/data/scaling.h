#pragma once

#include "data/dataset.h"

namespace covey {

// Sets each channel's mean and deviation to those of the training data. A constant channel gets deviation 1.
void learn_scaling(Dataset& dataset);

}  // namespace covey
