#include "tensor/tensors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/portable.h"

namespace covey {

std::span<std::byte> Tensors::add(const std::string& name, ElementType type, const Shape& shape) {
  ensure(positions_.emplace(name, entries_.size()).second, "tensor names are unique");
  const int64_t offset = round_up(std::ssize(buffer_), alignof(std::max_align_t));
  entries_.push_back({name, type, shape, offset});
  buffer_.resize(offset + element_count(shape, type.bytes));
  return std::span(buffer_).subspan(offset);
}

std::span<float> Tensors::add_floats(const std::string& name, const Shape& shape) {
  add(name, kFloat32, shape);
  return floats(entries_.back());
}

void Tensors::reserve(const std::vector<TensorInfo>& tensors) {
  size_t bytes = buffer_.size();
  for (const TensorInfo& tensor : tensors) {
    bytes += element_count(tensor.shape, tensor.type.bytes) + alignof(std::max_align_t);
  }
  buffer_.reserve(bytes);
}

const TensorInfo* Tensors::find(const std::string& name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &entries_[found->second];
}

const TensorInfo& Tensors::at(const std::string& name) const {
  return entries_[positions_.at(name)];
}

std::span<const std::byte> Tensors::bytes(const TensorInfo& tensor) const {
  return bytes().subspan(tensor.offset, element_count(tensor.shape, tensor.type.bytes));
}

std::span<const float> Tensors::floats(const TensorInfo& tensor) const {
  ensure(tensor.type == kFloat32, "the tensor is float32");
  return {reinterpret_cast<const float*>(bytes(tensor).data()),
          static_cast<size_t>(element_count(tensor.shape))};
}

std::span<float> Tensors::floats(const TensorInfo& tensor) {
  return {reinterpret_cast<float*>(buffer_.data() + tensor.offset),
          std::as_const(*this).floats(tensor).size()};
}

const TensorInfo* Tensors::first_not_finite() const {
  for (const TensorInfo& tensor : entries_) {
    if (!all_finite(tensor.type, bytes(tensor))) return &tensor;
  }
  return nullptr;
}

std::vector<TensorInfo> without(std::vector<TensorInfo> tensors, const TensorNames& names) {
  std::erase_if(tensors, [&](const TensorInfo& tensor) { return names.contains(tensor.name); });
  return tensors;
}

Tensors without(const Tensors& tensors, const TensorNames& names) {
  const std::vector<TensorInfo> kept = without(tensors.entries(), names);
  Tensors result;
  result.reserve(kept);
  for (const TensorInfo& tensor : kept)
    std::ranges::copy(tensors.bytes(tensor), result.add(tensor.name, tensor.type, tensor.shape).begin());
  return result;
}

Tensors overlaid(const Tensors& whole, const Tensors& part) {
  Tensors result;
  result.reserve(whole.entries());
  for (const TensorInfo& tensor : whole.entries()) {
    const TensorInfo* own = part.find(tensor.name);
    ensure(own == nullptr || (own->type == tensor.type && own->shape == tensor.shape),
           "a part of a model has its tensors");
    std::ranges::copy(own != nullptr ? part.bytes(*own) : whole.bytes(tensor),
                      result.add(tensor.name, tensor.type, tensor.shape).begin());
  }
  return result;
}

void Tensors::add_copy(const std::string& name, const Tensors& source, const TensorInfo& tensor) {
  std::ranges::copy(source.bytes(tensor), add(name, tensor.type, tensor.shape).begin());
}

void Tensors::add_all(const std::string& prefix, const Tensors& source) {
  for (const TensorInfo& tensor : source.entries()) add_copy(prefix + tensor.name, source, tensor);
}

std::vector<TensorInfo> with_prefix_removed(const std::vector<TensorInfo>& tensors, std::string_view prefix) {
  std::vector<TensorInfo> found;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.name.starts_with(prefix)) found.emplace_back(tensor).name.erase(0, prefix.size());
  }
  return found;
}

Tensors with_prefix_removed(const Tensors& tensors, std::string_view prefix) {
  const std::vector<TensorInfo> group = with_prefix_removed(tensors.entries(), prefix);
  Tensors found;
  found.reserve(group);
  for (const TensorInfo& tensor : group) found.add_copy(tensor.name, tensors, tensor);
  return found;
}

}  // namespace covey
