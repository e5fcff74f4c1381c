// A guess at a product's time, by which its kernel is chosen until `covey tune` has timed them.
#pragma once

#include "engine/cuda/matmul_launch.h"

namespace covey::cuda {

// In a multiprocessor's cycles. It is reasoned from counts, and has not been fitted to any card.
double estimate_cycles(const ProductLaunch& launch, int k, int multiprocessors);

// What one more launch in a graph is taken to cost.
constexpr double kLaunchCycles = 5000;

}  // namespace covey::cuda
