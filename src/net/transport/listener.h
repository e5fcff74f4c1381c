// The end of a connection that is dialled: a server's, or a peer's.
#pragma once

#include <grpcpp/server.h>

#include "net/network.h"
#include "net/transport/transport.h"

namespace covey::net {

class SecureListener {
 public:
  // Network::listen says what these mean.
  SecureListener(const Address& address, const std::vector<grpc::Service*>& services,
                 std::function<Identity()> identity, Capacity capacity);
  SecureListener(const SecureListener&) = delete;
  SecureListener& operator=(const SecureListener&) = delete;
  ~SecureListener();

  int port() const { return port_; }

 private:
  class Credentials;

  std::shared_ptr<Credentials> credentials_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace covey::net
