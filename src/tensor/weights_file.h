#pragma once

#include "base/files.h"
#include "tensor/safetensors.h"

namespace covey {

// Reads a .safetensors or .npz file, told apart by content.
TensorFile read_weights_file(const Path& path);
Tensors read_weights(const Path& path);

// The tensors of `found` in the order of `expected`, with real numbers in its types. Throws bad input if a
// name is missing or extra, or a shape differs.
Tensors rearrange(const Tensors& found, const std::vector<TensorInfo>& expected, const std::string& origin);

}  // namespace covey
