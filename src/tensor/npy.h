// NumPy's .npy format, versions 1 to 3. Pickled arrays are refused, never loaded.
#pragma once

#include <string_view>

#include "tensor/array.h"
#include "tensor/byte_source.h"

namespace covey {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

Array read_npy(ByteSource& source);

}  // namespace covey
