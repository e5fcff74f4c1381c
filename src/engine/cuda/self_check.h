#pragma once

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

// Trains and scores tiny networks on the GPU and on the CPU, through every kernel that the GPU's precision
// and switches allow. Throws if the results differ by more than rounding.
void check_kernels(CudaDevice& gpu);

}  // namespace covey::cuda
