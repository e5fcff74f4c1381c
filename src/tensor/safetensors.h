// The safetensors format: a length, a JSON header, then the tensors' bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tensor/tensors.h"

namespace covey {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  Tensors tensors;
  Metadata metadata;
};

// Equal tensors and metadata give equal bytes.
std::string encode_safetensors(const Tensors& tensors, const Metadata& metadata);

// `origin` names the file in errors.
TensorFile decode_safetensors(std::string_view bytes, const std::string& origin);

}  // namespace covey
