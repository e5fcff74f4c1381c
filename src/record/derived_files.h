// The files in which other libraries load a model, which go wherever its model.safetensors does.
#pragma once

#include "record/adapter.h"
#include "record/keras_file.h"

namespace covey {

inline void write_derived_files(const Path& model_file, const Tensors& weights, const Metadata& metadata) {
  write_adapter(model_file, weights, metadata);
  write_keras_file(model_file, weights, metadata);
}

}  // namespace covey
