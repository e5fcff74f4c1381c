#include "tensor/element_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace covey {
namespace {

using Kind = ElementType::Kind;

static_assert(std::endian::native == std::endian::little);

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  float magnitude =
      std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 0x400), std::max(exponent, 1) - 25);
  if (exponent == 0x1f) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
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

void append_utf8(std::string& text, uint32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) code = 0xfffd;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xff80 >> following) | (code >> (6 * following)));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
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
