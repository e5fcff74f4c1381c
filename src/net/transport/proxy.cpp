#include "net/transport/proxy.h"

#include <arpa/inet.h>
#include <sodium/utils.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace covey::net {
namespace {

std::string either_case(const Environment& environment, const char* lower, const char* upper) {
  const std::string value = trimmed(value_of(environment, lower));
  return value.empty() ? trimmed(value_of(environment, upper)) : value;
}

// An IP address as 32 or 128 letters, each 0 or 1. Empty for anything else.
std::string bits_of_address(const std::string& host) {
  std::array<unsigned char, 16> bytes{};
  const size_t count = inet_pton(AF_INET, host.c_str(), bytes.data()) == 1    ? 4
                       : inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1 ? 16
                                                                              : 0;
  std::string bits;
  for (size_t index = 0; index < count; ++index) bits += fmt::format("{:08b}", bytes.at(index));
  return bits;
}

// As in 10.0.0.5, 10.0.0.0/8, fd00::/8 or 10.*.
bool is_in_range(const std::string& host, const std::string& range) {
  if (range.ends_with(".*")) return host.starts_with(range.substr(0, range.find('*')));
  const size_t slash = range.find('/');
  const std::string own = bits_of_address(host);
  const std::string first = bits_of_address(range.substr(0, slash));
  const int64_t length =
      slash == std::string::npos ? std::ssize(own) : parse_integer(range.substr(slash + 1)).value_or(-1);
  return first.size() == own.size() && length >= 0 && length <= std::ssize(own) &&
         own.starts_with(first.substr(0, length));
}

bool is_in_domain(std::string host, std::string domain) {
  domain.erase(0, domain.find_first_not_of("*."));
  for (std::string* name : {&host, &domain}) name->erase(name->find_last_not_of('.') + 1);
  return !domain.empty() && (host == domain || host.ends_with("." + domain));
}

bool has_port(const std::string& place) {
  return place.find("]:") != std::string::npos || std::ranges::count(place, ':') == 1;
}

// Other programs read no_proxy too, so an entry that means nothing here is passed over.
bool is_exempted_by(std::string entry, const Address& address) {
  if (has_port(entry)) {
    if (parse_integer(entry.substr(entry.rfind(':') + 1)) != address.port) return false;
    entry.erase(entry.rfind(':'));
  }
  std::erase_if(entry, [](char letter) { return letter == '[' || letter == ']'; });
  if (entry == "*") return true;
  return is_ip_address(address.host) ? is_in_range(address.host, entry) : is_in_domain(address.host, entry);
}

// A '%' with no two hex digits after it stands for itself.
std::string percent_decoded(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos && at + 2 < text.size(); ++at) {
    unsigned char byte = 0;
    const char* digits = text.data() + at + 1;
    if (std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      text.replace(at, 3, 1, static_cast<char>(byte));
    }
  }
  return text;
}

std::string basic_authorization(const std::string& user_and_password) {
  const std::string plain =
      percent_decoded(user_and_password) + (user_and_password.find(':') == std::string::npos ? ":" : "");
  std::string room(sodium_base64_encoded_len(plain.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  return std::string("Basic ") + sodium_bin2base64(room.data(), room.size(),
                                                   reinterpret_cast<const unsigned char*>(plain.data()),
                                                   plain.size(), sodium_base64_VARIANT_ORIGINAL);
}

// No error shows the value, as it may hold a password.
Proxy parse_proxy(std::string url) {
  if (const size_t mark = url.find("://"); mark != std::string::npos && mark == url.find(':')) {
    if (const std::string scheme = lower_case(url.substr(0, mark)); scheme != "http") {
      throw bad_input(fmt::format("https_proxy has the scheme {}, and Covey reaches a proxy only by http",
                                  in_quotes(scheme)),
                      "write http://HOST:PORT; the tunnel through it is still TLS from end to end");
    }
    url.erase(0, mark + 3);
  }
  // The last, since passwords are often left unescaped.
  const size_t at = url.rfind('@');
  std::string place = at == std::string::npos ? url : url.substr(at + 1);
  place = place.substr(0, place.find('/'));
  try {
    return {parse_address(has_port(place) ? place : place + ":80", "https_proxy"),
            at == std::string::npos ? "" : basic_authorization(url.substr(0, at))};
  } catch (const Error&) {
    throw bad_input("https_proxy does not name a proxy's host and port",
                    "write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, or unset it");
  }
}

}  // namespace

std::optional<Proxy> proxy_for(const Address& address, const Environment& environment) {
  const std::string url = either_case(environment, "https_proxy", "HTTPS_PROXY");
  if (url.empty()) return std::nullopt;
  std::string exempt = lower_case(either_case(environment, "no_proxy", "NO_PROXY"));
  std::ranges::replace_if(
      exempt, [](unsigned char letter) { return std::isspace(letter) != 0; }, ',');
  for (const std::string& entry : split(exempt, ',')) {
    if (is_exempted_by(entry, address)) return std::nullopt;
  }
  return parse_proxy(url);
}

}  // namespace covey::net
