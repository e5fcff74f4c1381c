// Values as messages. Whatever is read from a message is checked, and a Refusal says what is wrong with it.
#pragma once

#include "covey.pb.h"
#include "net/refusal.h"
#include "net/terms.h"
#include "net/transport/chunks.h"

namespace covey::net {

constexpr int kLargestMessage = 4 << 20;

using WireTensors = google::protobuf::RepeatedPtrField<wire::Tensor>;

void to_wire(const std::vector<TensorInfo>& tensors, WireTensors& out);
std::vector<TensorInfo> from_wire(const WireTensors& tensors);

wire::Plan to_wire(const Plan& plan);
Plan from_wire(const wire::Plan& plan);

wire::Task to_wire(const Task& task);
Task from_wire(const wire::Task& task);

wire::Readiness to_wire(const SiteFacts& facts);
SiteFacts from_wire(const wire::Readiness& ready);

// The tensors of the second have their shapes, and no file yet.
wire::Result to_wire(const Answer& answer);
Answer from_wire(const wire::Result& result);

wire::Overview to_wire(const Overview& overview);
Overview from_wire(const wire::Overview& overview);

// Another machine's words, fit to show and to store.
std::string foreign_text(std::string_view text, size_t most_bytes = 1000);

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
