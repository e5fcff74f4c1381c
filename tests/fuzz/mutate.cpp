#include "fuzz/mutate.h"

#include <algorithm>
#include <array>

namespace covey::testing {
namespace {

using namespace std::string_view_literals;

constexpr std::array kWords{"\0"sv,
                            "\0\0\0\0"sv,
                            "\x01"sv,
                            "\x7f"sv,
                            "\x80"sv,
                            "\xff"sv,
                            "\xff\xff\xff\xff"sv,
                            "\x7f\xff\xff\xff"sv,
                            "\xff\xff\xff\x7f"sv,
                            "\xff\xfe"sv,
                            "0"sv,
                            "-1"sv,
                            "2147483648"sv,
                            "9223372036854775807"sv,
                            "1e999"sv,
                            "nan"sv,
                            "null"sv,
                            "\""sv,
                            ","sv,
                            ";"sv,
                            "."sv,
                            " "sv,
                            "\t"sv,
                            "\n"sv,
                            "\r"sv,
                            "?"sv,
                            "["sv,
                            "]"sv,
                            "[]"sv,
                            "[[0]],"sv,
                            "{"sv,
                            "}"sv,
                            R"("x":[1],)"sv,
                            R"("y":["a"],)"sv};

// Databases and headers are padded with zeros that nothing reads, so a zero is picked less often.
size_t place_in(const std::string& bytes, RandomStream& random) {
  size_t place = random.below(bytes.size());
  for (int tries = 0; tries < 2 && bytes[place] == 0; ++tries) place = random.below(bytes.size());
  return place;
}

void edit(std::string& bytes, RandomStream& random) {
  const size_t place = place_in(bytes, random);
  const std::string_view word = kWords[random.below(kWords.size())];
  const std::string piece = bytes.substr(place_in(bytes, random), 1 + random.below(24));
  // Most edits keep the length, as a binary file that is shifted fails its first check.
  switch (random.below(12)) {
    case 0:
      bytes.resize(place);
      break;
    case 1:
      bytes.erase(place, piece.size());
      break;
    case 2:
      bytes.insert(place, word);
      break;
    case 3:
      bytes.insert(place, piece);
      break;
    case 4:
      bytes.replace(place, piece.size(), piece);
      break;
    case 5:
    case 6:
    case 7:
      bytes.replace(place, word.size(), word);
      break;
    case 8:
      bytes[place] = static_cast<char>(random.bits());
      break;
    default:
      bytes[place] = static_cast<char>(bytes[place] ^ (1 << random.below(8)));
  }
}

}  // namespace

std::string mutated(std::string bytes, RandomStream& random) {
  for (uint32_t edits = 1 + random.below(1 + random.below(6)); edits > 0 && !bytes.empty(); --edits) {
    edit(bytes, random);
  }
  return bytes;
}

}  // namespace covey::testing
