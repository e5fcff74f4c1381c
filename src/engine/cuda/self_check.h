#pragma once

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

// Trains and scores tiny networks on the GPU and on `reference`, through every kernel that a run can use.
// Throws if the results differ by more than rounding.
void check_kernels(CudaDevice& gpu, Device& reference);

}  // namespace covey::cuda
