#include "net/pki/digest.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace covey::net {
namespace {

class RunningDigest {
 public:
  RunningDigest() { require_openssl(state_ && EVP_DigestInit(state_.get(), EVP_sha256()) == 1); }

  void add(std::string_view bytes) {
    require_openssl(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()) == 1);
  }

  std::string value() {
    std::string digest(32, '\0');
    require_openssl(EVP_DigestFinal(state_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) ==
                    1);
    return digest;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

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
  RunningDigest digest;
  digest.add(bytes.head);
  for (const std::string_view piece : bytes.rest) digest.add(piece);
  return digest.value();
}

std::string sha256(const StoredTensors& tensors) {
  StoredTensors sorted = tensors;
  std::ranges::sort(sorted.tensors, {}, &TensorInfo::name);
  RunningDigest digest;
  digest.add(fmt::format("{}\n", sorted.tensors.size()));
  for (const TensorInfo& tensor : sorted.tensors) {
    digest.add(fmt::format("{} {} {} {}\n", tensor.name.size(), tensor.name, to_string(tensor.type),
                           to_string(tensor.shape)));
  }
  read_packed(sorted, 1 << 16, [&](std::string& piece) {
    digest.add(piece);
    return true;
  });
  return digest.value();
}

std::string secret_bytes(int count) {
  std::string bytes(count, '\0');
  require_openssl(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), count) == 1);
  return bytes;
}

uint64_t random_id() {
  uint64_t id = 0;
  std::memcpy(&id, secret_bytes(sizeof id).data(), sizeof id);
  return id;
}

std::string in_hex(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace covey::net
