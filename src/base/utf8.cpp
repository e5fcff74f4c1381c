// Boost's codecs are in a header. glibc's iconv would load its UTF-16 from a module that an image may lack.
#include "base/utf8.h"

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <iterator>

namespace covey {
namespace {

using boost::locale::utf::is_valid_codepoint;
using Utf8 = boost::locale::utf::utf_traits<char>;
using Utf16 = boost::locale::utf::utf_traits<char16_t>;

constexpr std::string_view kLittleEndianMark = "\xff\xfe";
constexpr std::string_view kBigEndianMark = "\xfe\xff";

}  // namespace

std::optional<Character> first_character(std::string_view text) {
  const char* next = text.data();
  const char32_t code = Utf8::decode(next, text.data() + text.size());
  if (!is_valid_codepoint(code)) return std::nullopt;
  return Character{code, static_cast<size_t>(next - text.data())};
}

bool starts_character(char byte) {
  return Utf8::is_lead(byte);
}

void append_utf8(std::string& text, char32_t code) {
  Utf8::encode(is_valid_codepoint(code) ? code : U'\ufffd', std::back_inserter(text));
}

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with(kLittleEndianMark) || bytes.starts_with(kBigEndianMark);
}

size_t append_utf16(std::string& text, std::string_view bytes) {
  const size_t high = bytes.starts_with(kBigEndianMark) ? 0 : 1;
  size_t at = kBigEndianMark.size();
  while (at < bytes.size()) {
    std::array<char16_t, 2> units{};
    const size_t count = std::min(units.size(), (bytes.size() - at) / 2);
    for (size_t index = 0; index < count; ++index) {
      const char* unit = &bytes[at + 2 * index];
      units[index] = static_cast<unsigned char>(unit[high]) << 8 | static_cast<unsigned char>(unit[1 - high]);
    }
    char16_t* next = units.data();
    const char32_t code = Utf16::decode(next, units.data() + count);
    if (!is_valid_codepoint(code)) break;
    append_utf8(text, code);
    at += 2 * (next - units.data());
  }
  return at;
}

}  // namespace covey
