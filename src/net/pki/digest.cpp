#include "net/pki/digest.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace covey::net {

void require_openssl(bool worked) {
  if (worked) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  throw failure(fmt::format("OpenSSL failed: {}", reason != nullptr ? reason : "no reason given"),
                "check the machine's free memory");
}

std::string sha256(std::string_view bytes) {
  std::string digest(32, '\0');
  require_openssl(EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                             nullptr, EVP_sha256(), nullptr) == 1);
  return digest;
}

std::string sha256(const Pieces& bytes) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require_openssl(state && EVP_DigestInit(state.get(), EVP_sha256()) == 1 &&
                  EVP_DigestUpdate(state.get(), bytes.head.data(), bytes.head.size()) == 1);
  for (const std::string_view piece : bytes.rest) {
    require_openssl(EVP_DigestUpdate(state.get(), piece.data(), piece.size()) == 1);
  }
  std::string digest(32, '\0');
  require_openssl(EVP_DigestFinal(state.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) ==
                  1);
  return digest;
}

std::string secret_bytes(int count) {
  std::string bytes(count, '\0');
  require_openssl(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), count) == 1);
  return bytes;
}

std::string in_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace covey::net
