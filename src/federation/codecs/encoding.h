// An update as differences from the model that it began from, most of them perhaps compressed.
#pragma once

#include "federation/flat_update.h"
#include "job/round_spec.h"

namespace covey {

struct UpdateEncoding {
  // Tensors by name. Statistics and counters go whole.
  std::vector<std::string> compressed = {};
  std::vector<std::string> whole = {};
  Compression compression = {};

  bool is_plain() const { return compressed.empty() && whole.empty(); }
  std::vector<std::string> names() const;  // the compressed ones first
};

// The tensors that are sent, for a model that has these. Throws bad input if it has too many weights.
std::vector<TensorInfo> encoded_layout(const UpdateEncoding& encoding, const std::vector<TensorInfo>& model);

// `update` has the encoding's `names`. Under `top`, `residual` is what earlier rounds have not sent, or
// empty, and becomes what is now left (Stich et al., 2018).
Tensors encode_update(const UpdateEncoding& encoding, const FlatUpdate& update, std::vector<float>& residual);

// From tensors of `encoded_layout`, into `file`, in the types that a `HostModel` sums the model's in. Returns
// why the update cannot be used, or nothing.
std::string decode_update(const UpdateEncoding& encoding, const std::vector<TensorInfo>& model,
                          const StoredTensors& sent, int file, StoredTensors& differences);

}  // namespace covey
