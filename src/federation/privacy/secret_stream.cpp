#include "federation/privacy/secret_stream.h"

#include <sodium/core.h>
#include <sodium/crypto_stream_chacha20.h>
#include <sys/random.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace covey {

SecretKey new_secret_key() {
  SecretKey key{};
  // So short a request is met whole, unless a signal ends the wait for the kernel's first entropy.
  while (getrandom(key.data(), key.size(), 0) != std::ssize(key)) {
    if (errno == EINTR) continue;
    throw failure(
        fmt::format("cannot get a secret key: getrandom: {}", std::generic_category().message(errno)),
        "a private run needs that system call; allow it in any sandbox");
  }
  return key;
}

SecretStream::SecretStream(const SecretKey& key, uint32_t round, uint32_t number)
    : key_(key), nonce_(uint64_t{number} << 32 | round) {
  // This picks the fastest code for the processor. The stream is the same with any.
  static const bool ready = sodium_init() >= 0;
  ensure(ready, "libsodium starts");
}

void SecretStream::refill() {
  constexpr size_t kBlockBytes = 64;
  words_.fill(0);
  auto* bytes = reinterpret_cast<unsigned char*>(words_.data());
  crypto_stream_chacha20_xor_ic(bytes, bytes, sizeof words_, reinterpret_cast<const unsigned char*>(&nonce_),
                                next_block_, key_.data());
  next_block_ += sizeof words_ / kBlockBytes;
  used_ = 0;
}

}  // namespace covey
