// A peft model's adapter, in the folder that PeftModel.from_pretrained loads.
#pragma once

#include "base/files.h"
#include "tensor/tensors.h"

namespace covey {

// In a model's metadata, as JSON: peft's `config`, and `names`, from each of the adapter's to the model's
// own.
constexpr const char* kAdapterKey = "adapter";

// Writes adapter/ beside the model's file, if its metadata describes one.
void write_adapter(const Path& model_file, const Tensors& weights, const Metadata& metadata);

}  // namespace covey
