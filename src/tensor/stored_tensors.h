// Tensors in an open file, which is read a piece at a time.
#pragma once

#include <functional>

#include "tensor/tensors.h"

namespace covey {

struct StoredTensors {
  int descriptor = -1;
  std::vector<TensorInfo> tensors = {};
  bool is_difference = false;  // from the global model
};

// The packed form of tensors is their bytes in order, each from a multiple of 16, with zeros between.
// This gives them their offsets in it, plus `start`.
std::vector<TensorInfo> packed(std::vector<TensorInfo> tensors, int64_t start = 0);

// Saturates far beyond any real size.
int64_t packed_size(const std::vector<TensorInfo>& tensors);

// Fills `target` from a tensor's bytes after the first `skipped`. Throws if the file is cut short.
void read_part(const StoredTensors& stored, const TensorInfo& tensor, int64_t skipped,
               std::span<std::byte> target);

// Hands on the packed form in pieces, from byte `skipped` until `take` returns false. Throws if the file is
// cut short.
bool read_packed(const StoredTensors& stored, int64_t piece_bytes,
                 const std::function<bool(std::string&)>& take, int64_t skipped = 0);

// Of the packed form.
uint64_t checksum_of_stored(const StoredTensors& stored);

StoredTensors copy_packed(const StoredTensors& stored, int descriptor);

Tensors load(const StoredTensors& stored);
StoredTensors store(const Tensors& tensors, int descriptor);

// Writes the tensors of `part` over those of the same names, types and shapes.
void overwrite(const StoredTensors& stored, const Tensors& part);

// How `found`, which is called `what`, differs from the model in names, types or shapes. Empty if it does
// not.
std::string first_difference(const std::vector<TensorInfo>& found, const std::vector<TensorInfo>& model,
                             const std::string& what);

}  // namespace covey
