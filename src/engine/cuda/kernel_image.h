#pragma once

namespace covey::cuda {

// The fatbin inside the executable, or null in a build made without nvcc.
const void* kernel_image();

// "CUDA 12.9 kernels for sm_70, ...", or why there are none.
const char* kernel_image_description();

}  // namespace covey::cuda
