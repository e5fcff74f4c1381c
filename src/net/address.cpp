#include "net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/text.h"

namespace covey::net {
namespace {

bool is_host(const std::string& host) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  };
  return is_ip_address(host) ||
         (!host.empty() && host.size() <= 253 && std::ranges::all_of(host, is_allowed));
}

}  // namespace

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool is_ip_address(const std::string& host) {
  in6_addr ignored{};
  return inet_pton(AF_INET, host.c_str(), &ignored) == 1 || inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

std::string parse_host(const std::string& text, const std::string& origin) {
  if (is_host(text)) return lower_case(text);
  throw bad_input(fmt::format("{}: expected a host's name or IP address, found {}", origin, in_quotes(text)),
                  "write, for example, fl.example.org or 10.0.0.5, with no port");
}

Address parse_address(const std::string& text, const std::string& origin, bool is_for_listening) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (host.empty() && is_for_listening) host = "0.0.0.0";
  const int64_t port = colon == std::string::npos ? -1 : parse_integer(text.substr(colon + 1)).value_or(-1);
  if (!is_host(host) || (!has_brackets && host.find(':') != std::string::npos) ||
      port < (is_for_listening ? 0 : 1) || port > 65535) {
    throw bad_input(fmt::format("{}: expected HOST:PORT, found {}", origin, in_quotes(text)),
                    is_for_listening ? "write, for example, 0.0.0.0:8443 or [::1]:8443"
                                     : "write, for example, fl.example.org:8443 or [::1]:8443");
  }
  Address address{lower_case(host), static_cast<int>(port)};
  if (address.is_wildcard() && !is_for_listening) {
    throw bad_input(fmt::format("{}: {} is an address to listen at, not one to dial", origin, address.text()),
                    "give the name or address by which others reach that machine");
  }
  return address;
}

std::vector<std::string> own_host_names() {
  std::vector<std::string> names;
  std::array<char, NI_MAXHOST> text{};
  if (gethostname(text.data(), HOST_NAME_MAX) == 0) names.push_back(lower_case(text.data()));
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) interfaces = nullptr;
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if ((family == AF_INET || family == AF_INET6) &&
        getnameinfo(entry->ifa_addr, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      names.emplace_back(text.data());
    }
  }
  if (interfaces != nullptr) freeifaddrs(interfaces);
  std::erase_if(names, [](const std::string& name) { return !is_host(name); });
  return names;
}

}  // namespace covey::net
