#include "net/transport/socket.h"

#include <netdb.h>
#include <netinet/in.h>

#include <memory>
#include <system_error>

namespace covey::net {

Descriptor listen_at(const Address& address, const std::string& origin) {
  const auto refused = [&](const std::string& cause, bool is_of_host) {
    return bad_input(
        fmt::format("{}: cannot listen at {}: {}", origin, address.text(), cause),
        is_of_host
            ? "give an address of this machine, or 0.0.0.0 for all of them; a public name goes under --host"
            : "choose another port, above 1023, or stop the program that has this one");
  };
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int code =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found);
      code != 0) {
    throw refused(gai_strerror(code), true);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  int problem = 0;
  for (const addrinfo* entry = found; entry != nullptr && problem != EADDRINUSE; entry = entry->ai_next) {
    Descriptor listener(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int yes = 1;
    if (listener && setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(listener.get(), entry->ai_addr, entry->ai_addrlen) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0) {
      return listener;
    }
    problem = errno;
  }
  throw refused(std::generic_category().message(problem), problem != EADDRINUSE && problem != EACCES);
}

int port_of(const Descriptor& socket) {
  // Both families keep the port in the same place.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace covey::net
