// The characters of UTF-8, and the way to it from other encodings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace covey {

struct Character {
  char32_t code = 0;
  size_t bytes = 0;
};

// Empty unless the text starts with a whole, valid one.
std::optional<Character> first_character(std::string_view text);

// False for the later bytes of a character, before which text must not be cut.
bool starts_character(char byte);

// A number that is no character becomes U+FFFD.
void append_utf8(std::string& text, char32_t code);

bool has_utf16_mark(std::string_view bytes);

// Converts what follows the byte-order mark, which must be there. Returns the offset at which it stopped:
// that of the first invalid character, or else the end.
size_t append_utf16(std::string& text, std::string_view bytes);

}  // namespace covey
