// Shamir's sharing of a secret: any `threshold` shares give it, and fewer say nothing of it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "federation/privacy/secret_stream.h"

namespace covey {

// Each is of seven bytes of the secret, modulo 2^61 - 1.
using SecretShare = std::array<uint64_t, 5>;

std::vector<SecretShare> share_secret(const SecretKey& secret, int holders, int threshold);

// Joins the shares of one set of holders, for any number of secrets.
class ShareJoiner {
 public:
  // Holders are numbered from 0, as `share_secret` gave them their shares.
  explicit ShareJoiner(std::span<const int> holders);

  // In the holders' order.
  SecretKey join(std::span<const SecretShare> shares) const;

 private:
  std::vector<uint64_t> coefficients_;
};

}  // namespace covey
