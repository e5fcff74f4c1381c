#pragma once

#include <vector>

#include "base/random.h"

namespace covey {

// Draws `cohort` of `population` clients, uniformly and without replacement, in ascending order.
// The cost does not depend on the population.
std::vector<int> draw_cohort(int population, int cohort, RandomKey key);

std::vector<int> cohort_of_round(uint64_t seed, int round, int population, int size);

}  // namespace covey
