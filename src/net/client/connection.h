// The calls that a site makes on one connection to its server. Each throws a Refusal if it fails.
#pragma once

#include <mutex>

#include "base/clock.h"
#include "base/descriptor.h"
#include "net/terms.h"
#include "net/transport/calls.h"

namespace covey::net {

class Connection {
 public:
  Connection(Network& network, const Identity& identity, const Address& server);

  const Identity& identity() const { return identity_; }

  // Hands on orders until the call ends, or `take` throws.
  [[noreturn]] void join(const wire::Hello& hello, const std::function<void(const wire::Order&)>& take);

  void beat(const wire::Heartbeat& heartbeat);
  Certificate renew();

  // The tensors must fit in memory, and have this checksum if one is given. `held` bytes of them are in the
  // file already, and it counts those that come.
  StoredTensors fetch(wire::Wanted wanted, std::optional<uint64_t> checksum, const Descriptor& file,
                      int64_t& held);
  void submit(wire::Result result, const StoredTensors& stored, int chunk_bytes);

  // From any thread. Ends every call, now and later.
  void cut();

  double seconds_of_silence() const;

 private:
  std::shared_ptr<OutgoingCall> begin_call();
  void note_heard();

  const Identity identity_;
  const std::unique_ptr<Channel> channel_;
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<OutgoingCall>> calls_;
  bool is_cut_ = false;
  Stopwatch since_heard_;
};

}  // namespace covey::net
