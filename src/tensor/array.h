#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/large_array.h"
#include "tensor/element_type.h"
#include "tensor/shape.h"

namespace covey {

// An array as read from a file: row-major and little-endian, in the file's own element type.
struct Array {
  std::string origin;  // for messages: the file, and the member of an archive
  ElementType type;
  Shape shape;
  LargeBytes bytes;

  template <class T, class Container = std::vector<T>>
  Container as() const {
    Container values(element_count(shape));
    convert(type, bytes.data(), std::span<T>(values));
    return values;
  }
};

}  // namespace covey
