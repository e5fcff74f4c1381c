#pragma once

#include "base/descriptor.h"
#include "net/address.h"

namespace covey::net {

// A listening TCP socket. Throws bad input, naming `origin`, if the address cannot be had.
Descriptor listen_at(const Address& address, const std::string& origin);

int port_of(const Descriptor& socket);

}  // namespace covey::net
