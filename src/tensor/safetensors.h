// The safetensors format: a length, a JSON header, then the tensors' bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey {

struct TensorFile {
  Tensors tensors;
  Metadata metadata;
};

// Tensors, and what to put before each one's name.
using TensorGroup = std::pair<std::string, const Tensors*>;

// Equal tensors and metadata give equal bytes. The result points into the tensors.
Pieces encode_safetensors(const std::vector<TensorGroup>& groups, const Metadata& metadata);

// As a run's model.safetensors.
Pieces encode_model(const Tensors& weights, Metadata metadata);

// The tensors are in the file's order, with offsets from its start.
struct TensorFileOutline {
  std::vector<TensorInfo> tensors;
  Metadata metadata;
};

// `origin` names the file in errors.
TensorFileOutline outline_safetensors(std::string_view bytes, const std::string& origin);
TensorFile decode_safetensors(std::string_view bytes, const std::string& origin);

// From the header alone. Empty if the file is not sound safetensors, which reading its tensors will explain.
Metadata read_metadata(const Path& path);

}  // namespace covey
