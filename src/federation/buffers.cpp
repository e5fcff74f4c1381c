#include "federation/buffers.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace covey {
namespace {

// The tensor so many places on, for names such as "7", "arr_7" and "norm_nvf_3". Null if there is none.
const TensorInfo* neighbour(const Tensors& weights, const TensorInfo& tensor, int places) {
  const size_t digits = tensor.name.find_last_not_of("0123456789") + 1;
  const std::optional<int64_t> place = parse_integer(tensor.name.substr(digits));
  if (!place || *place > INT32_MAX) return nullptr;
  return weights.find(tensor.name.substr(0, digits) + std::to_string(*place + places));
}

bool is_vector_like(const TensorInfo* tensor, const TensorInfo& other) {
  return tensor != nullptr && tensor->type.is_real() && tensor->shape.size() == 1 && tensor->shape[0] > 0 &&
         tensor->shape == other.shape;
}

std::vector<double> values_in(const Tensors& weights, const TensorInfo& tensor) {
  std::vector<double> values(element_count(tensor.shape));
  convert(tensor.type, weights.bytes(tensor).data(), std::span(values));
  return values;
}

// A vector that follows another of its length, as a variance does its mean. So does LayerNorm's scale a bias.
bool may_be_variance(const Tensors& weights, const TensorInfo& tensor) {
  if (!is_vector_like(&tensor, tensor) || !is_vector_like(neighbour(weights, tensor, -1), tensor))
    return false;
  const auto [least, most] = std::ranges::minmax(values_in(weights, tensor));
  return least >= 0 && most > 0;
}

bool is_variance(const Tensors& weights, const TensorInfo& tensor) {
  if (!may_be_variance(weights, tensor)) return false;
  // PyTorch's count of batches.
  const TensorInfo* next = neighbour(weights, tensor, 1);
  if (next != nullptr && !next->type.is_real() && next->shape.empty()) return true;
  const auto is_filled_with = [&](int places, double value) {
    const TensorInfo* other = neighbour(weights, tensor, places);
    return is_vector_like(other, tensor) &&
           std::ranges::count(values_in(weights, *other), value) == tensor.shape[0];
  };
  // A new layer's scale, shift, mean and variance.
  return is_filled_with(-3, 1) && is_filled_with(-2, 0) && is_filled_with(-1, 0) && is_filled_with(0, 1);
}

}  // namespace

std::vector<std::string> recognise_statistics(const Tensors& starting_weights) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : starting_weights.entries()) {
    if (!is_variance(starting_weights, tensor)) continue;
    names.insert(names.end(), {neighbour(starting_weights, tensor, -1)->name, tensor.name});
  }
  return names;
}

void require_known_statistics(const Job& job, const Tensors& weights,
                              const std::vector<std::string>& buffers) {
  if (job.server.is_plain_average() || job.server.states_buffers) return;
  // A layer that was recognised is taken to be like the model's others.
  if (buffers.size() > job.server.buffers.size()) return;
  std::vector<std::string> doubtful;
  for (const TensorInfo& tensor : weights.entries()) {
    if (may_be_variance(weights, tensor) && !matches_any(buffers, tensor.name))
      doubtful.push_back(tensor.name);
  }
  if (doubtful.empty()) return;
  throw bad_input(
      fmt::format("server.buffers is required: the weights are known only by their places, and the server's "
                  "optimiser could drive a BatchNorm variance below zero (it may be any of {})",
                  first_few(doubtful)),
      "list the places of the running means and variances, as in server.buffers: [3, 4]; or write "
      "server.buffers: [] if the model has none");
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace covey
