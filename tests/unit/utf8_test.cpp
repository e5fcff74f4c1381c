#include "base/utf8.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace covey {
namespace {

using namespace std::string_view_literals;

TEST(Utf8, ValidTextIsPrintableButForItsControlCharacters) {
  EXPECT_EQ(printable("a~\u00a0é€😀\U0010ffff"), "a~\u00a0é€😀\U0010ffff");
  EXPECT_EQ(printable("\0\x1b\x7f\xc2\x9b"sv), R"(\x00\x1b\x7f\xc2\x9b)");
}

TEST(Utf8, InvalidBytesAreEscapedOneByOne) {
  EXPECT_EQ(printable("\xc0\xaf"), R"(\xc0\xaf)") << "too long a form";
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)") << "a surrogate";
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)") << "past the last character";
  EXPECT_EQ(printable("\xe2\x82z\xe2\x82"), R"(\xe2\x82z\xe2\x82)") << "cut short";
}

TEST(Utf8, ANumberThatIsNoCharacterIsReplaced) {
  std::string text;
  for (const char32_t code : {0x41, 0xe9, 0x1f600, 0xd800, 0x110000}) append_utf8(text, code);
  EXPECT_EQ(text, "Aé😀\ufffd\ufffd");
}

TEST(Utf16, IsReadInEitherByteOrder) {
  for (const std::string_view bytes :
       {"\xff\xfe\xe9\0\x3d\xd8\0\xde\xac\x20"sv, "\xfe\xff\0\xe9\xd8\x3d\xde\0\x20\xac"sv}) {
    std::string text;
    EXPECT_EQ(append_utf16(text, bytes), bytes.size());
    EXPECT_EQ(text, "é😀€");
  }
}

TEST(Utf16, StopsAtHalfAPairOrHalfAUnit) {
  for (const std::string_view rest : {"\x3d\xd8"sv, "\x3d\xd8z\0"sv, "\0\xdez\0"sv, "z"sv}) {
    std::string text;
    EXPECT_EQ(append_utf16(text, std::string("\xff\xfey\0"sv).append(rest)), 4);
    EXPECT_EQ(text, "y");
  }
}

}  // namespace
}  // namespace covey
