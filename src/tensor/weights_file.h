#pragma once

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey {

// Reads a .safetensors or .npz file, told apart by content.
Tensors read_weights(const Path& path);

// The tensors of `found` in the order of `expected`, as float32 where that is. Throws bad input if a name is
// missing or extra, a shape differs or a value is not finite.
Tensors conform(const Tensors& found, const std::vector<TensorInfo>& expected, const std::string& origin);

}  // namespace covey
