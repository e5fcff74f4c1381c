#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace covey {

// XXH3, 64 bits. It catches damage, not forgery. Pass one result as the next seed to chain pieces.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

// That of all the pieces so far, joined.
class RunningChecksum {
 public:
  RunningChecksum();

  void add(std::string_view piece);
  uint64_t value() const;

 private:
  std::shared_ptr<void> state_;
};

// That of the pieces joined.
uint64_t checksum_of_all(std::span<const std::string_view> pieces);

template <class Container>
uint64_t checksum_of(const Container& items, uint64_t seed = 0) {
  return checksum(std::as_bytes(std::span(items)), seed);
}

}  // namespace covey
