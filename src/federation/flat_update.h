// A site's own update as one list of floats, ready to be masked or compressed.
#pragma once

#include "tensor/stored_tensors.h"

namespace covey {

struct FlatUpdate {
  struct Span {
    int64_t first = 0;
    int64_t count = 0;
    float peak = 0;  // the largest size of a value
  };

  std::vector<float> values = {};
  std::vector<Span> tensors = {};
  double norm = 0;
  double model_norm = 0;  // of those tensors, before the update

  std::span<const float> of(const Span& tensor) const {
    return std::span(values).subspan(tensor.first, tensor.count);
  }

  // Takes the differences of the model's tensors with these names, in that order. Returns why the update
  // cannot be used, and is then all zeros, as it is if `update` is null. Throws bad input if the model has no
  // such tensor.
  std::string read(const StoredTensors* update, const StoredTensors& model,
                   const std::vector<std::string>& names);
};

}  // namespace covey
