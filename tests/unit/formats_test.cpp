// Stored formats under damage that the command line's tests cannot easily make.
#include <cstring>

#include "base/checksum.h"
#include "record/checkpoint.h"
#include "support/errors.h"
#include "tensor/safetensors.h"

namespace covey::testing {
namespace {

using ::testing::HasSubstr;

std::string with_prefix(uint64_t number, const std::string& rest) {
  return std::string(reinterpret_cast<const char*>(&number), sizeof number) + rest;
}

std::string safetensors_refusal(const std::string& header) {
  return refusal([&] { decode_safetensors(with_prefix(header.size(), header + "12345678"), "w"); });
}

TEST(Safetensors, FalseHeadersAreRefused) {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return R"({"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}";
  };
  const auto one = [&](const std::string& shape, const std::string& offsets) {
    return safetensors_refusal(R"({"a": )" + entry(shape, offsets) + "}");
  };
  EXPECT_THAT(one("[3]", "[0, 12]"), HasSubstr("truncated"));
  EXPECT_THAT(one("[1]", "[0, 8]"), HasSubstr("but 8 bytes"));
  EXPECT_THAT(one("[4611686018427387904, 4]", "[0, 0]"), HasSubstr("but 0 bytes"));
  EXPECT_THAT(one("[-1]", "[4, 0]"), HasSubstr("whole numbers"));
  EXPECT_THAT(
      safetensors_refusal(R"({"a": )" + entry("[2]", "[0, 8]") + R"(, "b": )" + entry("[1]", "[4, 8]") + "}"),
      HasSubstr("overlaps"));
  EXPECT_THAT(safetensors_refusal(std::string(100000, '[')), HasSubstr("nested"));
  EXPECT_THAT(safetensors_refusal(R"({"a": 1})"), HasSubstr("malformed"));
}

TEST(Checkpoint, AnyChangedOrMissingByteIsNoticed) {
  Checkpoint checkpoint;
  checkpoint.progress.round = 7;
  checkpoint.model.weights.add_floats("w", {3})[1] = 2;
  const std::string bytes = encode_checkpoint(checkpoint).joined();
  EXPECT_EQ(encode_checkpoint(decode_checkpoint(bytes, "c")).joined(), bytes);
  for (size_t place = 0; place < bytes.size(); ++place) {
    std::string changed = bytes;
    changed[place] ^= 4;
    EXPECT_THROW(decode_checkpoint(changed, "c"), DamagedCheckpoint) << place;
    EXPECT_THROW(decode_checkpoint(bytes.substr(0, place), "c"), DamagedCheckpoint) << place;
  }
}

TEST(Checkpoint, OneOfAnotherFormatIsRefusedNotCalledDamaged) {
  for (const std::string format : {"1", "4"}) {
    const std::string body = encode_safetensors({}, {{"format", format}}).joined();
    EXPECT_THAT(refusal([&] { decode_checkpoint("COVEYCKP" + with_prefix(checksum_of(body), body), "c"); }),
                HasSubstr("has format '" + format + "', and this version of Covey reads formats 2 and 3"));
  }
}

}  // namespace
}  // namespace covey::testing
