#pragma once

#include "base/random.h"
#include "data/dataset.h"

namespace covey {

// Learnable uint8 examples: each class has a fixed pattern, and each example is its class's pattern under
// heavy noise. Sets made with one `pattern_key` and different `draw_key`s are samples of the same task.
Examples synthesize(const Shape& shape, int classes, int count, RandomKey pattern_key, RandomKey draw_key);

}  // namespace covey
