#include "net/secure/crypto.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include "base/error.h"
#include "federation/secure/ring.h"
#include "net/pki/digest.h"

namespace covey::net {
namespace {

using ExchangeKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using KeyContext = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;

const unsigned char* as_unsigned(const std::string& bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* as_unsigned(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

ExchangeKey exchange_key(const SecretKey& own) {
  ExchangeKey key(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, own.data(), own.size()),
                  EVP_PKEY_free);
  require_openssl(key != nullptr);
  return key;
}

// No key is used twice, so the counter or nonce can start at zero.
std::shared_ptr<EVP_CIPHER_CTX> start_cipher(const EVP_CIPHER* kind, const SecretKey& key, bool encrypts) {
  constexpr std::array<unsigned char, 16> kZeros{};
  std::shared_ptr<EVP_CIPHER_CTX> cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  require_openssl(cipher &&
                  EVP_CipherInit(cipher.get(), kind, key.data(), kZeros.data(), encrypts ? 1 : 0) == 1);
  return cipher;
}

void run_cipher(EVP_CIPHER_CTX* cipher, const void* source, void* target, size_t bytes) {
  int written = 0;
  require_openssl(EVP_CipherUpdate(cipher, static_cast<unsigned char*>(target), &written,
                                   static_cast<const unsigned char*>(source), static_cast<int>(bytes)) == 1);
}

}  // namespace

std::string public_half(const SecretKey& own) {
  std::string half(kExchangeKeyBytes, '\0');
  size_t size = half.size();
  require_openssl(EVP_PKEY_get_raw_public_key(exchange_key(own).get(), as_unsigned(half), &size) == 1);
  return half;
}

std::optional<SecretKey> agree(const SecretKey& own, const std::string& theirs) {
  const ExchangeKey other(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, as_unsigned(theirs), theirs.size()),
      EVP_PKEY_free);
  const KeyContext context(EVP_PKEY_CTX_new(exchange_key(own).get(), nullptr), EVP_PKEY_CTX_free);
  SecretKey shared{};
  size_t size = shared.size();
  // OpenSSL refuses a point of small order, whose secret anyone would know.
  const bool has_agreed = other && context && EVP_PKEY_derive_init(context.get()) == 1 &&
                          EVP_PKEY_derive_set_peer(context.get(), other.get()) == 1 &&
                          EVP_PKEY_derive(context.get(), shared.data(), &size) == 1;
  ERR_clear_error();
  return has_agreed ? std::optional(shared) : std::nullopt;
}

SecretKey derive_key(const SecretKey& secret, const std::string& purpose) {
  const KeyContext context(EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  SecretKey key{};
  size_t size = key.size();
  require_openssl(
      context && EVP_PKEY_derive_init(context.get()) == 1 &&
      EVP_PKEY_CTX_set_hkdf_md(context.get(), EVP_sha256()) == 1 &&
      EVP_PKEY_CTX_set1_hkdf_key(context.get(), secret.data(), static_cast<int>(secret.size())) == 1 &&
      EVP_PKEY_CTX_add1_hkdf_info(context.get(), as_unsigned(purpose), static_cast<int>(purpose.size())) ==
          1 &&
      EVP_PKEY_derive(context.get(), key.data(), &size) == 1);
  return key;
}

std::string seal(const SecretKey& key, const std::string& message) {
  const auto cipher = start_cipher(EVP_aes_256_gcm(), key, true);
  std::string sealed(message.size() + kSealBytes, '\0');
  run_cipher(cipher.get(), message.data(), sealed.data(), message.size());
  int written = 0;
  require_openssl(
      EVP_CipherFinal(cipher.get(), as_unsigned(sealed), &written) == 1 &&
      EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, kSealBytes, &sealed[message.size()]) == 1);
  return sealed;
}

std::optional<std::string> unseal(const SecretKey& key, const std::string& sealed) {
  if (sealed.size() < kSealBytes) return std::nullopt;
  const auto cipher = start_cipher(EVP_aes_256_gcm(), key, false);
  std::string message(sealed.size() - kSealBytes, '\0');
  std::string tag = sealed.substr(message.size());
  run_cipher(cipher.get(), sealed.data(), message.data(), message.size());
  int written = 0;
  const bool is_sound =
      EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, kSealBytes, tag.data()) == 1 &&
      EVP_CipherFinal(cipher.get(), as_unsigned(message), &written) == 1;
  ERR_clear_error();
  return is_sound ? std::optional(message) : std::nullopt;
}

std::string digest_of_all(const std::vector<std::string_view>& parts) {
  Pieces pieces{std::to_string(parts.size()), parts};
  for (const std::string_view part : parts) pieces.head += fmt::format(" {}", part.size());
  pieces.head += '\n';
  return sha256(pieces);
}

void Masks::add(const SecretKey& seed, bool subtracts) {
  streams_.emplace_back(start_cipher(EVP_aes_256_ctr(), seed, true), subtracts);
}

void Masks::apply(std::span<uint32_t> words, int64_t wide_words) {
  // Small enough that all three stay in the first cache.
  constexpr int64_t kBlockWords = 2048;
  static constexpr std::array<uint32_t, kBlockWords> kZeros{};
  std::array<uint32_t, kBlockWords> mask{};
  for (int64_t first = 0; first < std::ssize(words); first += kBlockWords) {
    const std::span<uint32_t> block = words.subspan(first, std::min(kBlockWords, std::ssize(words) - first));
    for (const auto& [cipher, subtracts] : streams_) {
      run_cipher(cipher.get(), kZeros.data(), mask.data(), block.size_bytes());
      add_words(block, mask, wide_words - first, subtracts);
    }
  }
}

}  // namespace covey::net
