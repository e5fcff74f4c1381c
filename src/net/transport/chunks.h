// The checksummed pieces in which tensors travel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "covey.pb.h"
#include "net/terms.h"

namespace covey::net {

constexpr int kLargestChunk = 1 << 20;
constexpr int kSmallestChunk = 16 << 10;

// Small enough for all of these sites' chunks to fit in memory at once.
inline int chunk_bytes_for(size_t sites) {
  constexpr size_t kBudget = 16 << 20;
  return static_cast<int>(
      std::clamp<size_t>(kBudget / std::max<size_t>(1, sites), kSmallestChunk, kLargestChunk));
}

// Where the first chunk lies.
struct ChunkStart {
  int64_t sent = 0;     // bytes of other tensors have gone before
  int64_t skipped = 0;  // bytes of these have
};

// Calls `send` with each chunk, until it returns false.
bool send_chunks(const StoredTensors& stored, int chunk_bytes, const std::function<bool(wire::Chunk&)>& send,
                 ChunkStart start = {});

// Sends it as a message of its own, with no copy.
template <class Message, class Writer>
bool write_chunk(Writer& writer, wire::Chunk& chunk) {
  Message message;
  message.mutable_chunk()->Swap(&chunk);
  const bool is_sent = writer.Write(message);
  message.mutable_chunk()->Swap(&chunk);
  return is_sent;
}

// Writes `bytes` into a file from `start`, out of the chunks that `receive` gives until it returns null.
// The first `skipped` are there already. Returns the checksum of the rest.
uint64_t receive_chunks(int descriptor, int64_t start, int64_t bytes,
                        const std::function<const wire::Chunk*()>& receive, int64_t skipped = 0);

}  // namespace covey::net
