#include "net/client/connection.h"

#include <unistd.h>

#include "base/machine.h"
#include "net/transport/transport.h"
#include "net/transport/wire.h"

namespace covey::net {

Connection::Connection(Network& network, const Identity& identity, const Address& server)
    : identity_(identity),
      channel_(network.dial(server, identity, server_chain_check(identity.authority.fingerprint(), server))) {
}

std::shared_ptr<OutgoingCall> Connection::begin_call() {
  std::shared_ptr<OutgoingCall> call = channel_->new_call();
  const std::lock_guard lock(mutex_);
  std::erase_if(calls_, [](const auto& earlier) { return earlier.expired(); });
  calls_.push_back(call);
  if (is_cut_) call->cancel();
  return call;
}

void Connection::cut() {
  const std::lock_guard lock(mutex_);
  is_cut_ = true;
  for (const auto& weak : calls_) {
    if (const auto call = weak.lock()) call->cancel();
  }
}

void Connection::note_heard() {
  const std::lock_guard lock(mutex_);
  since_heard_.restart();
}

double Connection::seconds_of_silence() const {
  const std::lock_guard lock(mutex_);
  return since_heard_.seconds();
}

void Connection::join(const wire::Hello& hello, const std::function<void(const wire::Order&)>& take) {
  const auto call = begin_call();
  const auto reader = call->join(hello);
  for (wire::Order order; reader->Read(&order);) {
    note_heard();
    take(order);
  }
  channel_->check(reader->Finish());
  throw Refusal(Code::UNAVAILABLE, "the server closed the connection");
}

void Connection::beat(const wire::Heartbeat& heartbeat) {
  const auto call = begin_call();
  const auto writer = call->beat();
  writer->WriteLast(heartbeat, {});
  channel_->check(writer->Finish());
  note_heard();
}

Certificate Connection::renew() {
  wire::Issued issued;
  channel_->check(begin_call()->renew(issued));
  return checked_certificate(issued.certificate(), identity_.name(), identity_.key, identity_.authority);
}

StoredTensors Connection::fetch(wire::Wanted wanted, std::optional<uint64_t> checksum, const Descriptor& file,
                                int64_t& held) {
  wanted.set_skipped(held);
  const auto call = begin_call();
  const auto reader = call->fetch(wanted);
  wire::Download download;
  const auto read = [&] {
    if (!reader->Read(&download)) {
      channel_->check(reader->Finish());
      return false;
    }
    note_heard();
    return true;
  };
  if (!read()) throw Refusal(Code::DATA_LOSS, "the server sent no weights");
  StoredTensors stored{file.get(), from_wire(download.tensors())};
  const int64_t bytes = packed_size(stored.tensors);
  require_memory(static_cast<double>(bytes - lseek(file.get(), 0, SEEK_END)), "the model",
                 "free some memory at this site");
  // An earlier server starts again from the beginning.
  const int64_t skipped = held = download.skipped() == held ? held : 0;
  const uint64_t of_rest = receive_chunks(
      file.get(), 0, bytes,
      [&] {
        held += std::ssize(download.chunk().data());
        return read() ? &download.chunk() : nullptr;
      },
      skipped);
  held = 0;
  if (checksum && (skipped > 0 ? checksum_of_stored(stored) : of_rest) != checksum)
    throw Refusal(Code::DATA_LOSS, "the model does not match its checksum");
  return stored;
}

void Connection::submit(wire::Result result, const StoredTensors& stored, int chunk_bytes) {
  const auto call = begin_call();
  const auto writer = call->submit();
  const ChunkStart start{.skipped = result.skipped()};
  wire::Upload upload;
  *upload.mutable_result() = std::move(result);
  const bool is_open = writer->Write(upload);
  const auto send = [&](wire::Chunk& chunk) {
    const bool is_sent = write_chunk<wire::Upload>(*writer, chunk);
    if (is_sent) note_heard();
    return is_sent;
  };
  if (is_open && send_chunks(stored, chunk_bytes, send, start)) writer->WritesDone();
  channel_->check(writer->Finish());
}

}  // namespace covey::net
