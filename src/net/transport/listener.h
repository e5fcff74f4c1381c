// The end of a connection that is dialled: a server's, or a peer's.
#pragma once

#include <grpcpp/server.h>

#include "net/transport/transport.h"

namespace covey::net {

class Listener {
 public:
  // `identity` is asked for at each handshake, from any thread. About `window_bytes` of one call wait to
  // be read, or what the link needs if that is a MiB or more. Throws bad input if the address cannot be had.
  Listener(const Address& address, const std::vector<grpc::Service*>& services,
           std::function<Identity()> identity, int window_bytes);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int port() const { return port_; }

 private:
  class Credentials;

  std::shared_ptr<Credentials> credentials_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace covey::net
