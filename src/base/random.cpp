#include "base/random.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

namespace covey {

RandomKey derive(RandomKey parent, uint64_t number) {
  // The last counter word keeps derived keys apart from the parent's own stream.
  const RandomBlock block = random_block(parent, number, number >> 32, 0, UINT32_MAX);
  return {block.words[0], block.words[1]};
}

RandomKey derive(RandomKey parent, std::string_view name) {
  RandomKey key = derive(parent, name.size());
  for (size_t start = 0; start < name.size(); start += sizeof(uint64_t)) {
    uint64_t letters = 0;
    std::memcpy(&letters, name.data() + start, std::min(sizeof letters, name.size() - start));
    key = derive(key, letters);
  }
  return key;
}

RandomKey seed_key(uint64_t seed, std::string_view purpose) {
  return derive({static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)}, purpose);
}

uint32_t RandomStream::below(uint32_t bound) {
  // Lemire's method: scale, and reject the few draws that would favour small results.
  while (true) {
    const uint64_t scaled = uint64_t{bits()} * bound;
    const auto fraction = static_cast<uint32_t>(scaled);
    if (fraction >= bound || fraction >= (0U - bound) % bound) return scaled >> 32;
  }
}

double RandomStream::normal() {
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

double RandomStream::log_gamma(double shape) {
  // Marsaglia and Tsang's method, which needs a shape of at least 1; smaller ones are drawn at shape + 1.
  const double correction = shape < 1 ? std::log(uniform()) / shape : 0;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  while (true) {
    const double x = normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(uniform()) < x * x / 2 + d - d * v + d * std::log(v)) {
      return std::log(d * v) + correction;
    }
  }
}

}  // namespace covey
