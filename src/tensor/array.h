#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tensor/element_type.h"
#include "tensor/shape.h"

namespace covey {

// An array as read from a file: row-major and little-endian, in the file's own element type.
struct Array {
  std::string origin;  // for messages: the file, and the member of an archive
  ElementType type;
  Shape shape;
  std::vector<std::byte> bytes;

  template <class T>
  std::vector<T> as() const {
    std::vector<T> values(element_count(shape));
    convert(type, bytes.data(), std::span(values));
    return values;
  }
};

}  // namespace covey
