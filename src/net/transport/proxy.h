// The HTTP proxy that leads to an address.
#pragma once

#include <optional>

#include "base/environment.h"
#include "net/address.h"

namespace covey::net {

struct Proxy {
  Address address;
  std::string authorization = {};  // the value of that header; empty with no user
};

// By https_proxy and no_proxy, in either case. Empty for a direct connection. Throws bad input if the proxy
// is needed and cannot be understood, rather than go round it.
std::optional<Proxy> proxy_for(const Address& address, const Environment& environment);

}  // namespace covey::net
