// A Keras model with its trained weights, as the file that keras.saving.load_model reads.
#pragma once

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey {

// In a model's metadata.
constexpr const char* kKerasKey = "keras";
constexpr const char* kKerasFile = "model.keras";

// Its value, from the texts of config.json and metadata.json. `arrays` has each tensor's path in the weights'
// file.
std::string describe_keras_file(const std::string& config, const std::string& metadata,
                                const std::map<std::string, std::string>& arrays);

// Writes model.keras beside the model's file, if its metadata describes one. That must be what this process
// has imported, and never another member's word, since loading the file builds what it names.
void write_keras_file(const Path& model_file, const Tensors& weights, const Metadata& metadata);

}  // namespace covey
