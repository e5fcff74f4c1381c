#include "tensor/element_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace covey {
namespace {

using Kind = ElementType::Kind;

static_assert(std::endian::native == std::endian::little);

float from_half(uint16_t bits) {
  // Moved into a float's places, the exponent is short by the difference of the two biases.
  float magnitude = std::bit_cast<float>(uint32_t{bits & 0x7fffU} << 13) * 0x1p112F;
  if ((bits & 0x7c00) == 0x7c00) magnitude = (bits & 0x3ff) == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  if (!(magnitude < 65520)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  if (magnitude < 0x1p-14F) return sign | std::lrint(magnitude * 0x1p24F);
  const auto bits = std::bit_cast<uint32_t>(magnitude * 0x1p-112F);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

uint16_t to_brain_float(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class Stored, class T, class Encode = std::identity>
void store_as(std::span<const T> values, std::byte* target, Encode encode = {}) {
  for (const T value : values) {
    const auto stored = static_cast<Stored>(encode(value));
    std::memcpy(target, &stored, sizeof stored);
    target += sizeof stored;
  }
}

// Without a branch, so that the loop is vectorised.
template <class Bits>
bool none_has_all(std::span<const std::byte> bytes, Bits exponent) {
  Bits found = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + at, sizeof bits);
    found |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return found == 0;
}

float from_brain_float(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

template <class Stored, class T, class Decode = std::identity>
void convert_from(const std::byte* source, std::span<T> target, Decode decode = {}) {
  for (T& value : target) {
    Stored stored;
    std::memcpy(&stored, source, sizeof stored);
    source += sizeof stored;
    value = static_cast<T>(decode(stored));  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

template <class Signed, class T>
void convert_integers(ElementType type, const std::byte* source, std::span<T> target) {
  if (type.kind == Kind::Signed) return convert_from<Signed>(source, target);
  convert_from<std::make_unsigned_t<Signed>>(source, target);
}

}  // namespace

std::string to_string(ElementType type) {
  if (type.is_text()) return "text";
  if (type.kind == Kind::Bool) return "bool";
  if (type.kind == Kind::BrainFloat) return "bfloat16";
  const char* family = type.kind == Kind::Float ? "float" : type.kind == Kind::Signed ? "int" : "uint";
  return fmt::format("{}{}", family, type.bytes * 8);
}

template <class T>
void convert(ElementType type, const std::byte* source, std::span<T> target) {
  ensure(!type.is_text(), "only numbers are converted");
  if (type.kind == Kind::BrainFloat) return convert_from<uint16_t>(source, target, from_brain_float);
  if (type.kind == Kind::Float) {
    if (type.bytes == 2) return convert_from<uint16_t>(source, target, from_half);
    return type.bytes == 4 ? convert_from<float>(source, target) : convert_from<double>(source, target);
  }
  if (type.bytes == 1) return convert_integers<int8_t>(type, source, target);
  if (type.bytes == 2) return convert_integers<int16_t>(type, source, target);
  if (type.bytes == 4) return convert_integers<int32_t>(type, source, target);
  convert_integers<int64_t>(type, source, target);
}

template void convert(ElementType, const std::byte*, std::span<float>);
template void convert(ElementType, const std::byte*, std::span<double>);
template void convert(ElementType, const std::byte*, std::span<int64_t>);

template <class T>
void store_reals(ElementType type, std::span<const T> values, std::byte* target) {
  if (type.bytes == 2) {
    return store_as<uint16_t>(values, target, type.kind == Kind::Float ? to_half : to_brain_float);
  }
  type.bytes == 4 ? store_as<float>(values, target) : store_as<double>(values, target);
}

template void store_reals(ElementType, std::span<const float>, std::byte*);
template void store_reals(ElementType, std::span<const double>, std::byte*);

bool all_finite(ElementType type, std::span<const std::byte> bytes) {
  if (!type.is_real()) return true;
  if (type.bytes == 2) return none_has_all<uint16_t>(bytes, type.kind == Kind::Float ? 0x7c00 : 0x7f80);
  return type.bytes == 4 ? none_has_all<uint32_t>(bytes, 0x7f800000)
                         : none_has_all<uint64_t>(bytes, uint64_t{0x7ff} << 52);
}

std::optional<ElementType> number_type_named(const std::string& name) {
  std::vector<ElementType> types{{Kind::Bool, 1}, {Kind::BrainFloat, 2}};
  for (const int64_t bytes : {1, 2, 4, 8}) {
    types.insert(types.end(), {{Kind::Signed, bytes}, {Kind::Unsigned, bytes}});
    if (bytes > 1) types.push_back({Kind::Float, bytes});
  }
  const auto found = std::ranges::find(types, name, [](ElementType type) { return to_string(type); });
  return found != types.end() ? std::optional(*found) : std::nullopt;
}

std::string decode_text(ElementType type, const std::byte* source) {
  std::string text;
  if (type.kind == Kind::Bytes) {
    text.assign(reinterpret_cast<const char*>(source), type.bytes);
  } else {
    for (int64_t at = 0; at < type.bytes; at += 4) {
      uint32_t code = 0;
      std::memcpy(&code, source + at, sizeof code);
      append_utf8(text, code);
    }
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

void swap_byte_order(ElementType type, std::span<std::byte> bytes) {
  const size_t unit = type.kind == Kind::Unicode ? 4 : type.bytes;
  if (unit == 1 || type.kind == Kind::Bytes) return;
  for (size_t at = 0; at < bytes.size(); at += unit) std::ranges::reverse(bytes.subspan(at, unit));
}

}  // namespace covey
