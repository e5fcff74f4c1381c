#include "data/idx.h"

#include <optional>

namespace covey {
namespace {

std::optional<ElementType> type_coded(char code) {
  using Kind = ElementType::Kind;
  switch (code) {
    case 0x08:
      return kUint8;
    case 0x09:
      return ElementType{Kind::Signed, 1};
    case 0x0b:
      return ElementType{Kind::Signed, 2};
    case 0x0c:
      return ElementType{Kind::Signed, 4};
    case 0x0d:
      return kFloat32;
    case 0x0e:
      return ElementType{Kind::Float, 8};
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_idx(std::string_view start) {
  return start[0] == 0 && start[1] == 0 && type_coded(start[2]) && start[3] > 0;
}

Array read_idx(ByteSource& source) {
  const std::string start = source.read_header(4);
  const std::optional<ElementType> type = type_coded(start[2]);
  if (!type) throw source.damaged("it does not start as an IDX file does");
  Shape shape(static_cast<unsigned char>(start[3]));
  for (int64_t& size : shape) {
    for (const char byte : source.read_header(4)) size = size * 256 + static_cast<unsigned char>(byte);
  }
  Array array = source.read_array(*type, shape);
  swap_byte_order(*type, array.bytes);
  return array;
}

}  // namespace covey
