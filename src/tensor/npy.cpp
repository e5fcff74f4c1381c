#include "tensor/npy.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "base/text.h"

namespace covey {
namespace {

using Kind = ElementType::Kind;

constexpr size_t kLongestNpyHeader = 65535;
constexpr size_t kMostAxes = 32;
constexpr int64_t kLongestText = 4096;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// The header is a Python dict with three known keys. This returns the text from one key's value onwards.
std::string_view value_of(const ByteSource& source, std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  if (colon == std::string_view::npos) throw source.damaged(fmt::format("its header has no '{}'", key));
  return trimmed(header.substr(colon + 1));
}

std::optional<ElementType> type_named(char letter, int64_t size) {
  const bool word = size == 1 || size == 2 || size == 4 || size == 8;
  const bool text = size > 0 && size <= kLongestText;
  if (letter == 'b' && size == 1) return ElementType{Kind::Bool, 1};
  if (letter == 'i' && word) return ElementType{Kind::Signed, size};
  if (letter == 'u' && word) return ElementType{Kind::Unsigned, size};
  if (letter == 'f' && word && size > 1) return ElementType{Kind::Float, size};
  if (letter == 'S' && text) return ElementType{Kind::Bytes, size};
  if (letter == 'U' && text) return ElementType{Kind::Unicode, size * 4};
  return std::nullopt;
}

// `description` starts with the likes of '<f4', quotes included.
ElementType parse_type(const ByteSource& source, std::string_view description) {
  if (description.starts_with('[')) {
    throw bad_input(fmt::format("{} holds a structured array, expected plain numbers", source.name()),
                    "save each field as an array of its own");
  }
  const size_t end = description.find('\'', 1);
  if (end == std::string_view::npos || end < 3) throw source.damaged("its header names no element type");
  if (description[2] == 'O') {
    throw bad_input(
        fmt::format("{} holds pickled Python objects, which can run code when loaded", source.name()),
        "save plain arrays: x.astype('float32') for numbers, names.astype(str) for text");
  }
  const auto type = type_named(description[2], parse_integer(description.substr(3, end - 3)).value_or(0));
  if (!type) {
    throw bad_input(fmt::format("{} holds elements of type {}, expected integers, floats or text",
                                source.name(), in_quotes(description.substr(1, end - 1))),
                    "convert the array with astype('float32') and save it again");
  }
  return *type;
}

Shape parse_shape(const ByteSource& source, std::string_view tuple) {
  const size_t end = tuple.find(')');
  if (!tuple.starts_with('(') || end == std::string_view::npos) {
    throw source.damaged("its header has no shape");
  }
  Shape shape;
  for (const std::string& part : split(tuple.substr(1, end - 1), ',')) {
    std::string_view digits = trimmed(part);
    if (digits.empty()) continue;
    if (digits.ends_with('L')) digits.remove_suffix(1);  // as Python 2 wrote long integers
    shape.push_back(parse_integer(digits).value_or(-1));
    if (shape.back() < 0 || shape.size() > kMostAxes) {
      throw source.damaged(fmt::format("its header has the shape {}", in_quotes(tuple.substr(0, end + 1))));
    }
  }
  return shape;
}

void from_column_major(Array& array) {
  std::vector<int> order(array.shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  LargeBytes rows(array.bytes.size());
  permute(array.bytes.data(), rows.data(), {array.shape.rbegin(), array.shape.rend()}, order,
          array.type.bytes);
  array.bytes = std::move(rows);
}

}  // namespace

Array read_npy(ByteSource& source) {
  const std::string start = source.read_header(kNpyMagic.size() + 2);
  const int version = static_cast<unsigned char>(start[kNpyMagic.size()]);
  if (!start.starts_with(kNpyMagic) || version < 1 || version > 3) {
    throw source.damaged("it does not start as a .npy file of version 1 to 3 does");
  }
  const std::string length_bytes = source.read_header(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kLongestNpyHeader) {
    throw source.damaged(fmt::format("its header claims to be {} bytes long", length));
  }

  const std::string header = source.read_header(length);
  const std::string_view description = value_of(source, header, "descr");
  const ElementType type = parse_type(source, description);
  Array array = source.read_array(type, parse_shape(source, value_of(source, header, "shape")));
  if (description[1] == '>') swap_byte_order(type, array.bytes);
  if (value_of(source, header, "fortran_order").starts_with("True")) from_column_major(array);
  return array;
}

std::string encode_npy(std::string_view type, const Shape& shape, std::span<const std::byte> values) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", type, sizes);
  // The values start at a multiple of 64.
  header.resize((header.size() + 10) / 64 * 64 + 53, ' ');
  header += '\n';
  std::string file(kNpyMagic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return (file += header).append(reinterpret_cast<const char*>(values.data()), values.size());
}

}  // namespace covey
