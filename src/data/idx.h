// The IDX format of MNIST and its kin.
#pragma once

#include <string_view>

#include "tensor/array.h"
#include "tensor/byte_source.h"

namespace covey {

// Whether a file that starts with these four bytes is IDX.
bool is_idx(std::string_view start);

Array read_idx(ByteSource& source);

}  // namespace covey
