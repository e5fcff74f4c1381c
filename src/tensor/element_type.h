// The types that array files hold, and their conversion to numbers and text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace covey {

struct ElementType {
  enum class Kind { Bool, Signed, Unsigned, Float, BrainFloat, Bytes, Unicode };

  Kind kind = Kind::Float;
  int64_t bytes = 4;

  bool operator==(const ElementType&) const = default;
  bool is_text() const { return kind == Kind::Bytes || kind == Kind::Unicode; }
  bool is_real() const { return kind == Kind::Float || kind == Kind::BrainFloat; }
};

constexpr ElementType kFloat32{ElementType::Kind::Float, 4};
constexpr ElementType kFloat64{ElementType::Kind::Float, 8};
constexpr ElementType kInt64{ElementType::Kind::Signed, 8};
constexpr ElementType kUint8{ElementType::Kind::Unsigned, 1};

std::string to_string(ElementType type);  // NumPy's name, such as "float32"
std::optional<ElementType> number_type_named(const std::string& name);

// Converts little-endian numbers of any type. Defined for float, double and int64_t; the last is only for
// integer sources.
template <class T>
void convert(ElementType type, const std::byte* source, std::span<T> target);

// Rounds to a real type: to nearest, with ties to even. Defined for float and double.
template <class T>
void store_reals(ElementType type, std::span<const T> values, std::byte* target);

bool all_finite(ElementType type, std::span<const std::byte> bytes);

// One element of a text type, as UTF-8 without its padding.
std::string decode_text(ElementType type, const std::byte* source);

// Turns big-endian elements into little-endian ones.
void swap_byte_order(ElementType type, std::span<std::byte> bytes);

}  // namespace covey
