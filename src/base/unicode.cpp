#include "base/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace covey {
namespace {

utf8proc_int32_t plain_character(utf8proc_int32_t code, void* /*unused*/) {
  constexpr int kMinus = 0x2212;
  constexpr int kWideOffset = 0xfee0;
  if (utf8proc_category(code) == UTF8PROC_CATEGORY_ZS) return ' ';
  if (code >= kWideOffset + '-' && code <= kWideOffset + '9') return code - kWideOffset;
  return code == kMinus ? '-' : code;
}

std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options), plain_character, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return std::string(length < 0 ? text : std::string_view(reinterpret_cast<const char*>(result), length));
}

}  // namespace

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

std::string normalised(std::string_view text) {
  return is_ascii(text) ? std::string(text) : mapped(text, 0);
}

std::string folded(std::string_view text) {
  return trimmed(lower_case(
      is_ascii(text) ? text : mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE)));
}

}  // namespace covey
