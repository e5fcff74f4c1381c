#include "net/transport/chunks.h"

#include "base/checksum.h"
#include "base/descriptor.h"
#include "net/transport/wire.h"

namespace covey::net {

bool send_chunks(const StoredTensors& stored, int chunk_bytes, const std::function<bool(wire::Chunk&)>& send,
                 ChunkStart start) {
  wire::Chunk chunk;
  uint64_t sent = start.sent + start.skipped;
  return read_packed(
      stored, chunk_bytes,
      [&](std::string& piece) {
        chunk.set_checksum(checksum_of(piece, sent));
        sent += piece.size();
        chunk.mutable_data()->swap(piece);
        const bool goes_on = send(chunk);
        chunk.mutable_data()->swap(piece);
        return goes_on;
      },
      start.skipped);
}

uint64_t receive_chunks(int descriptor, int64_t start, int64_t bytes,
                        const std::function<const wire::Chunk*()>& receive, int64_t skipped) {
  RunningChecksum whole;
  require_sound(skipped <= bytes, "more bytes than its tensors hold");
  int64_t received = skipped;
  while (const wire::Chunk* chunk = receive()) {
    const std::string& data = chunk->data();
    require_sound(!data.empty() && std::ssize(data) <= bytes - received,
                  "an empty chunk, or more bytes than its tensors hold");
    if (checksum_of(data, received) != chunk->checksum()) {
      throw Refusal(Code::DATA_LOSS, "a chunk does not match its checksum");
    }
    write_at(descriptor, start + received, std::as_bytes(std::span(data)), "store weights as they arrive");
    whole.add(data);
    received += std::ssize(data);
  }
  if (received < bytes) {
    throw Refusal(Code::DATA_LOSS, fmt::format("a transfer ended after {} of its {} bytes", received, bytes));
  }
  return whole.value();
}

}  // namespace covey::net
