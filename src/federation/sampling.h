#pragma once

#include <vector>

#include "base/random.h"

namespace covey {

// Draws `cohort` of `population` clients, uniformly and without replacement, in ascending order.
// The cost does not depend on the population.
std::vector<int> draw_cohort(int population, int cohort, RandomKey key);

}  // namespace covey
