#pragma once

#include <functional>
#include <memory>

#include "engine/cuda/cuda_device.h"

namespace covey::cuda {

// Asked for fp32, and for bf16 if that is the GPU's precision.
using OpenReference = std::function<std::unique_ptr<Device>(Precision)>;

// Trains and scores tiny networks on the GPU and on a reference, through every kernel that a run can use.
// Throws if the results differ by more than rounding.
void check_kernels(CudaDevice& gpu, const OpenReference& open_reference);

}  // namespace covey::cuda
