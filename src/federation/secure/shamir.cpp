#include "federation/secure/shamir.h"

#include <algorithm>
#include <cstring>

namespace covey {
namespace {

constexpr uint64_t kSharePrime = (uint64_t{1} << 61) - 1;
constexpr size_t kBytesInLimb = 7;

uint64_t times_plus(uint64_t one, uint64_t other, uint64_t addend) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(one) * other + addend) % kSharePrime);
}

// By Fermat's little theorem.
uint64_t inverse_of(uint64_t value) {
  uint64_t result = 1;
  for (uint64_t exponent = kSharePrime - 2; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = times_plus(result, value, 0);
    value = times_plus(value, value, 0);
  }
  return result;
}

size_t bytes_in_limb(size_t limb) {
  return std::min(kBytesInLimb, sizeof(SecretKey) - limb * kBytesInLimb);
}

}  // namespace

std::vector<SecretShare> share_secret(const SecretKey& secret, int holders, int threshold) {
  SecretStream random(new_secret_key(), 0, 0);
  std::vector<SecretShare> shares(holders);
  for (size_t limb = 0; limb < SecretShare().size(); ++limb) {
    // By Horner's rule, at all the holders' points at once. The constant term is the secret.
    for (int degree = threshold - 1; degree >= 0; --degree) {
      uint64_t coefficient = degree > 0 ? random.bits() >> 3 : 0;
      if (degree == 0) std::memcpy(&coefficient, &secret[limb * kBytesInLimb], bytes_in_limb(limb));
      for (int holder = 0; holder < holders; ++holder)
        shares[holder][limb] = times_plus(shares[holder][limb], holder + 1, coefficient);
    }
  }
  return shares;
}

ShareJoiner::ShareJoiner(std::span<const int> holders) {
  for (const int own : holders) {
    uint64_t above = 1;
    uint64_t below = 1;
    for (const int other : holders) {
      if (other == own) continue;
      above = times_plus(above, other + 1, 0);
      below = times_plus(below, kSharePrime + other - own, 0);
    }
    coefficients_.push_back(times_plus(above, inverse_of(below), 0));
  }
}

SecretKey ShareJoiner::join(std::span<const SecretShare> shares) const {
  SecretKey secret{};
  for (size_t limb = 0; limb < SecretShare().size(); ++limb) {
    uint64_t value = 0;
    for (size_t holder = 0; holder < shares.size(); ++holder)
      value = times_plus(shares[holder][limb], coefficients_[holder], value);
    std::memcpy(&secret[limb * kBytesInLimb], &value, bytes_in_limb(limb));
  }
  return secret;
}

}  // namespace covey
