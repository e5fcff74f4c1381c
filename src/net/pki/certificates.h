// Keys, requests and X.509 certificates, over OpenSSL.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

struct evp_pkey_st;
struct x509_st;

namespace covey::net {

// In seconds since 1970.
int64_t now();
std::string format_time(int64_t time, const char* pattern = "%Y-%m-%d %H:%M:%S UTC");

class Key {
 public:
  // On the curve P-256.
  static Key generate();
  static std::optional<Key> from_pem(std::string_view pem);

  explicit Key(evp_pkey_st* owned);

  std::string private_pem() const;
  std::string public_digest() const;

  // In the key's own scheme: for P-256, ECDSA with SHA-256.
  std::string sign(std::string_view message) const;
  bool has_signed(std::string_view message, std::string_view signature) const;

  evp_pkey_st* get() const { return key_.get(); }

 private:
  std::shared_ptr<evp_pkey_st> key_;
};

// Of a signing request, nothing else is ever used.
struct Request {
  std::string name;
  Key key;

  std::string pem() const;

  // Empty unless the request is signed by its own key, and that key is strong enough.
  static std::optional<Request> from_pem(std::string_view pem);
};

// A site's certificate from Covey can never pass for the server's. An operator's only looks at a server.
enum class Holder { Authority, Server, Site, Operator };

struct Subject {
  Holder holder = Holder::Site;
  std::string name;
  Key key;
  std::vector<std::string> hosts = {};
  bool is_final = false;  // it is never renewed
};

// X.509's own limit.
constexpr size_t kLongestCertificateName = 64;

class Certificate {
 public:
  // With no `issuer`, it is signed by its own key.
  static Certificate issue(const Subject& subject, double seconds, const Certificate* issuer,
                           const Key& issuer_key);

  // The first few that the text holds.
  static std::vector<Certificate> all_in(std::string_view pem);

  std::string pem() const;
  std::string fingerprint() const;  // SHA-256
  std::string name() const;
  bool is_of(Holder holder) const;
  Key key() const;

  int64_t issued() const;
  int64_t expires() const;
  bool is_half_spent(int64_t time = now()) const { return 2 * time >= issued() + expires(); }
  bool is_final() const;

  std::vector<std::string> hosts() const;
  bool has_host(const std::string& host) const;

  bool is_signed_by(const Certificate& authority) const;

  // Why it cannot be trusted now, as in "expired at ...". Empty if it can.
  std::string fault_under(const Certificate& authority) const;

 private:
  explicit Certificate(x509_st* owned);

  std::shared_ptr<x509_st> certificate_;
};

}  // namespace covey::net
