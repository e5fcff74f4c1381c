// Arrays of numbers in an HDF5 file that is held in memory.
#pragma once

#include <span>
#include <string>

#include "tensor/tensors.h"

namespace covey {

// Those whose paths start with `prefix`, named by their paths. Real numbers become float32, and whole ones
// int64. Throws bad input, naming `origin`, if the file is damaged.
Tensors decode_hdf5(std::span<const std::byte> bytes, const std::string& prefix, const std::string& origin);

// Each tensor's name is its path, and its type one of those two. Equal tensors give equal bytes.
std::string encode_hdf5(const Tensors& tensors);

}  // namespace covey
