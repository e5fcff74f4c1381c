// What a .keras file of Keras 3 holds.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey::keras {

struct Saved {
  std::string origin;           // for messages
  std::string config;           // JSON, without what only compiles the model or draws its first weights
  std::string metadata;         // JSON, with the version of Keras and `from_logits`
  std::string weights;          // HDF5
  bool is_before_3_16 = false;  // when masks and `training` changed their meaning
  std::optional<bool> from_logits = {};  // of the loss that it was compiled with
};

// By a tensor's name, its path in the weights' file.
using ArrayPaths = std::map<std::string, std::string>;

bool is_keras_archive(const Path& path);

// These three throw bad input if the file is damaged, or of another kind. Of one that `was_sent` by a server,
// no weights are read.
Saved read_keras(const Path& path, const std::string& origin, bool was_sent);
Tensors saved_weights(const Saved& saved, const ArrayPaths& arrays);

// The keys of a job that say what the model was compiled to minimise. Empty if it was not compiled.
std::map<std::string, std::string> compiled_loss(const Path& path, const std::string& origin);

// The bytes of an archive for `read_keras`.
std::string without_weights(const Saved& saved);

}  // namespace covey::keras
