#include "base/checksum.h"

#include <xxhash.h>

namespace covey {

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

RunningChecksum::RunningChecksum() : state_(XXH3_createState(), XXH3_freeState) {
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

void RunningChecksum::add(std::string_view piece) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), piece.data(), piece.size());
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(static_cast<XXH3_state_t*>(state_.get()));
}

uint64_t checksum_of_all(std::span<const std::string_view> pieces) {
  RunningChecksum sum;
  for (const std::string_view piece : pieces) sum.add(piece);
  return sum.value();
}

}  // namespace covey
