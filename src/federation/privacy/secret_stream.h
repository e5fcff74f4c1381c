// Cryptographic randomness, for the draws that a privacy guarantee rests on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace covey {

using SecretKey = std::array<uint8_t, 32>;

// From the kernel's generator.
SecretKey new_secret_key();

// ChaCha20's key stream. Each pair of `round` and `number` is a nonce, and gives a stream of its own.
class SecretStream {
 public:
  SecretStream(const SecretKey& key, uint32_t round, uint32_t number);

  uint64_t bits() {
    if (used_ == words_.size()) refill();
    return words_[used_++];
  }

  // In (0, 1].
  double uniform() { return static_cast<double>((bits() >> 11) + 1) * 0x1p-53; }

 private:
  void refill();

  SecretKey key_;
  uint64_t nonce_;
  uint64_t next_block_ = 0;
  std::array<uint64_t, 256> words_{};
  size_t used_ = words_.size();
};

}  // namespace covey
