#pragma once

#include <string>

namespace covey::cuda {

// The fatbin inside the executable, or null in a build made without nvcc.
const void* kernel_image();

// A checksum of that fatbin, in hexadecimal.
std::string kernel_build();

// "CUDA 12.9 kernels for sm_70, ...", or why there are none.
const char* kernel_image_description();

}  // namespace covey::cuda
