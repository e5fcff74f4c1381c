#include "net/pki/token.h"

#include <sodium/utils.h>

#include "base/error.h"
#include "base/text.h"
#include "net/pki/certificates.h"
#include "net/pki/digest.h"

namespace covey::net {
namespace {

constexpr std::string_view kTokenPrefix = "covey1.";
constexpr int kTokenEncoding = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
constexpr size_t kFingerprintBytes = 32;

// Tells a token that was cut or mistyped from one that names another authority.
constexpr size_t kTokenCheckBytes = 4;

}  // namespace

std::string Token::text() const {
  std::string bytes = authority + secret + server.text() + "/" + name;
  bytes.insert(0, sha256(bytes), 0, kTokenCheckBytes);
  std::string encoded(sodium_base64_encoded_len(bytes.size(), kTokenEncoding), '\0');
  return std::string(kTokenPrefix) + sodium_bin2base64(encoded.data(), encoded.size(),
                                                       reinterpret_cast<const unsigned char*>(bytes.data()),
                                                       bytes.size(), kTokenEncoding);
}

Token parse_token(const std::string& text) {
  const std::string word = trimmed(text);
  if (!word.starts_with(kTokenPrefix)) {
    throw bad_input("--join: this is not a token that this Covey reads",
                    word.starts_with("covey") ? "upgrade this site"
                                              : "give what `covey ca invite` printed, which starts with "
                                                "covey1.; for one in a file, write --join \"$(cat FILE)\"");
  }
  std::string bytes(word.size(), '\0');
  size_t size = 0;
  const std::string encoded = word.substr(kTokenPrefix.size());
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), encoded.data(),
                        encoded.size(), " \r\n", &size, nullptr, kTokenEncoding) != 0) {
    size = 0;
  }
  bytes.resize(size);
  constexpr size_t kFixed = kTokenCheckBytes + kFingerprintBytes + kTokenSecretBytes;
  const size_t slash = bytes.find('/', kFixed);
  if (slash == std::string::npos ||
      !sha256(bytes.substr(kTokenCheckBytes)).starts_with(bytes.substr(0, kTokenCheckBytes))) {
    throw bad_input("--join: the token is damaged or cut short", "copy all of it again, as one word");
  }
  return {bytes.substr(kTokenCheckBytes, kFingerprintBytes),
          bytes.substr(kFixed - kTokenSecretBytes, kTokenSecretBytes), bytes.substr(slash + 1),
          parse_address(bytes.substr(kFixed, slash - kFixed), "--join")};
}

}  // namespace covey::net
