#include "federation/sampling.h"

#include <algorithm>
#include <unordered_set>

namespace covey {

std::vector<int> draw_cohort(int population, int cohort, RandomKey key) {
  // Floyd's algorithm.
  RandomStream random(key);
  std::unordered_set<int> drawn(cohort);
  for (int last = population - cohort; last < population; ++last) {
    if (!drawn.insert(static_cast<int>(random.below(last + 1))).second) drawn.insert(last);
  }
  std::vector<int> clients(drawn.begin(), drawn.end());
  std::ranges::sort(clients);
  return clients;
}

std::vector<int> cohort_of_round(uint64_t seed, int round, int population, int size) {
  return draw_cohort(population, size, derive(seed_key(seed, "cohort"), round));
}

}  // namespace covey
