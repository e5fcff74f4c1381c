// The primitives of a masked sum, over OpenSSL.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "federation/privacy/secret_stream.h"

struct evp_cipher_ctx_st;

namespace covey::net {

constexpr size_t kExchangeKeyBytes = 32;

// X25519. The second is empty if the other side's is no key.
std::string public_half(const SecretKey& own);
std::optional<SecretKey> agree(const SecretKey& own, const std::string& theirs);

// HKDF with SHA-256.
SecretKey derive_key(const SecretKey& secret, const std::string& purpose);

// AES-256-GCM, for a key that seals one message. The second is empty if the message is not that key's.
constexpr size_t kSealBytes = 16;
std::string seal(const SecretKey& key, const std::string& message);
std::optional<std::string> unseal(const SecretKey& key, const std::string& sealed);

// The SHA-256 of a list, which no other list shares.
std::string digest_of_all(const std::vector<std::string_view>& parts);

// A sum of AES-256-CTR key streams, each added or subtracted.
class Masks {
 public:
  void add(const SecretKey& seed, bool subtracts);

  // To the next words. The first `wide_words` of all are wide numbers, and come in one call.
  void apply(std::span<uint32_t> words, int64_t wide_words = 0);

 private:
  std::vector<std::pair<std::shared_ptr<evp_cipher_ctx_st>, bool>> streams_;
};

}  // namespace covey::net
