// How the engine keeps a model's weights: one array of floats, each tensor in its kernels' order.
#pragma once

#include <span>
#include <vector>

#include "model/graph.h"
#include "model/instructions/weights.h"
#include "tensor/tensors.h"

namespace covey {

inline int64_t padded_floats(const Parameter& parameter) {
  return round_up(element_count(parameter.shape), kAlignedFloats);
}

class WeightLayout {
 public:
  enum class Part { All, Changing };  // in the global model, so not the personal tensors

  static bool is_in(const Parameter& parameter, Part part);

  WeightLayout() = default;

  // In order: statistics with the personal ones last, personal weights, the other tensors that each client
  // stores, factored ones, frozen ones. So each count below is that of a prefix.
  WeightLayout(std::vector<Parameter> parameters, const std::vector<bool>& factored);

  // With the same offsets, for clients that store every tensor.
  WeightLayout unfactored() const;

  int64_t offset(ParameterId id) const;
  const std::vector<Parameter>& parameters() const { return parameters_; }
  int64_t statistic_floats() const { return statistic_floats_; }
  int64_t personal_start() const { return personal_start_; }
  int64_t personal_end() const { return personal_end_; }
  int64_t personal_floats() const { return personal_end_ - personal_start_; }
  int64_t stored_floats() const { return stored_floats_; }
  int64_t changing_floats() const { return changing_floats_; }
  int64_t total_floats() const { return total_floats_; }

  // From and to tensors named and laid out as PyTorch has them.
  std::vector<float> pack(const Tensors& tensors, Part part) const;
  Tensors unpack(std::span<const float> floats, Part part) const;

 private:
  std::vector<Parameter> parameters_;
  std::vector<int64_t> offsets_;
  int64_t statistic_floats_ = 0;
  int64_t personal_start_ = 0;
  int64_t personal_end_ = 0;
  int64_t stored_floats_ = 0;
  int64_t changing_floats_ = 0;
  int64_t total_floats_ = 0;
};

}  // namespace covey
