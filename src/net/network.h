// How members reach one another. The product's is gRPC over TLS, and the protocol's tests bring their own.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "net/pki/identity.h"

namespace covey::net {

class Refusal;

// These are in transport/calls.h, which needs gRPC's headers.
class Channel;
class Listener;
struct Services;

// Why the other side's chain of certificates is not trusted, or nothing.
using ChainCheck = std::function<std::optional<Refusal>(const std::vector<Certificate>&)>;

// Its methods are safe in any thread.
struct Capacity {
  int window_bytes =
      0;  // about so many of one call wait to be read, or what the link needs if it is a MiB or more
  int callers = 0;  // that may be connected at once, if they are many
};

class Network {
 public:
  virtual ~Network() = default;

  // One connection, made on first use.
  virtual std::unique_ptr<Channel> dial(const Address& address, const Identity& own,
                                        const ChainCheck& check_chain) = 0;

  // `identity` is asked for at each handshake, from any thread. The services must outlive the result. Throws
  // bad input if the address cannot be had.
  virtual std::unique_ptr<Listener> listen(const Address& address, const Services& services,
                                           std::function<Identity()> identity, Capacity capacity) = 0;
};

Network& grpc_network();

}  // namespace covey::net
