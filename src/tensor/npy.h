// NumPy's .npy format, versions 1 to 3. Pickled arrays are refused, never loaded.
#pragma once

#include <string_view>

#include "tensor/array.h"
#include "tensor/byte_source.h"

namespace covey {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

Array read_npy(ByteSource& source);

// `type` is as NumPy writes it, such as <f4.
std::string encode_npy(std::string_view type, const Shape& shape, std::span<const std::byte> values);

}  // namespace covey
