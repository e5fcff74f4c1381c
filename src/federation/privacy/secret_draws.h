// A private round's draws. Each depends on the key and the round alone.
#pragma once

#include <span>
#include <vector>

#include "federation/privacy/secret_stream.h"

namespace covey {

// Takes each client with probability `rate`, in ascending order. The cost is that of the number drawn.
std::vector<int> draw_poisson_cohort(int population, double rate, const SecretKey& key, int round);

// Independent Gaussian values with mean 0, the same for any number of threads.
void draw_noise(std::span<float> noise, double deviation, const SecretKey& key, int round, int threads);

// One more standard Gaussian, independent of those.
double draw_count_noise(const SecretKey& key, int round);

}  // namespace covey
