#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tensor/element_type.h"
#include "tensor/shape.h"

namespace covey {

struct TensorInfo {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t offset = 0;  // in bytes, aligned for any element type

  int64_t byte_count() const { return element_count(shape, type.bytes); }
};

using Metadata = std::map<std::string, std::string>;

// Named tensors in one flat buffer, in the order they were added.
class Tensors {
 public:
  // Adds a tensor of zeros and returns its bytes. Earlier spans and references become invalid.
  std::span<std::byte> add(const std::string& name, ElementType type, const Shape& shape);
  std::span<float> add_floats(const std::string& name, const Shape& shape);

  // `source` is another set than this.
  void add_copy(const std::string& name, const Tensors& source, const TensorInfo& tensor);
  void add_all(const std::string& prefix, const Tensors& source);

  // Makes room for these, so that adding them moves nothing.
  void reserve(const std::vector<TensorInfo>& tensors);

  const std::vector<TensorInfo>& entries() const { return entries_; }
  const TensorInfo* find(const std::string& name) const;
  const TensorInfo& at(const std::string& name) const;

  std::span<const std::byte> bytes() const { return buffer_; }
  std::span<const std::byte> bytes(const TensorInfo& tensor) const;
  std::span<std::byte> writable_bytes(const TensorInfo& tensor) {
    return std::span(buffer_).subspan(tensor.offset, tensor.byte_count());
  }
  std::span<const float> floats(const TensorInfo& tensor) const;
  std::span<float> floats(const TensorInfo& tensor);

  // The first tensor with a NaN or an infinity, or null.
  const TensorInfo* first_not_finite() const;

 private:
  std::vector<TensorInfo> entries_;
  std::map<std::string, size_t> positions_;
  std::vector<std::byte> buffer_;
};

using TensorNames = std::set<std::string>;

std::vector<TensorInfo> without(std::vector<TensorInfo> tensors, const TensorNames& names);
Tensors without(const Tensors& tensors, const TensorNames& names);

// Only those whose names start with the prefix.
std::vector<TensorInfo> with_prefix_removed(const std::vector<TensorInfo>& tensors, std::string_view prefix);
Tensors with_prefix_removed(const Tensors& tensors, std::string_view prefix);

// The tensors of `whole`, each with the values that `part` has for it, if any.
Tensors overlaid(const Tensors& whole, const Tensors& part);

}  // namespace covey
