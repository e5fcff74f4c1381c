// HOST:PORT.
#pragma once

#include <string>
#include <vector>

namespace covey::net {

struct Address {
  std::string host;  // an IPv6 address has no brackets here
  int port = 0;

  std::string text() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
};

// Both throw bad input, naming `origin`. Only an address to listen at may have no host, or port 0.
Address parse_address(const std::string& text, const std::string& origin, bool is_for_listening = false);
std::string parse_host(const std::string& text, const std::string& origin);

bool is_ip_address(const std::string& host);

// This machine's name, and its interfaces' addresses.
std::vector<std::string> own_host_names();

}  // namespace covey::net
