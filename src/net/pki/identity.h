// A member's folder: its key, its certificate and the authority that it trusts.
#pragma once

#include "base/files.h"
#include "net/address.h"
#include "net/pki/certificates.h"

namespace covey::net {

struct Identity {
  Key key;
  Certificate certificate;
  Certificate authority;

  std::string name() const { return certificate.name(); }
  std::string chain_pem() const { return certificate.pem() + authority.pem(); }
};

// Throws bad input, naming `origin`, unless the name suits a certificate and a folder.
void require_site_name(const std::string& name, const std::string& origin);

// Throws bad input if the file holds no key, or if others can read it.
Key read_key(const Path& path);

// Creates it for its owner alone, if it is missing.
void make_private_folder(const Path& path);

class IdentityFolder {
 public:
  explicit IdentityFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }
  Path key_file() const { return path_ / "key.pem"; }
  Path certificate_file() const { return path_ / "cert.pem"; }
  Path request_file() const { return path_ / "request.csr"; }
  bool has_certificate() const;

  // Throws bad input if something is missing, or the key is not the certificate's.
  Identity load() const;

  // By a copy of the authority's `revoked` folder, which a swarm's member keeps here.
  bool is_revoked(const std::string& key_digest) const {
    return std::filesystem::exists(path_ / "revoked" / key_digest);
  }

  // The folder's key. With none, one is made and stored first.
  Key own_key() const;

  void store_certificate(const Certificate& certificate, const Certificate& authority) const;

  // What a token brought: where the server is, and which token it was.
  struct Enrolment {
    std::string server;
    std::string token_digest;
  };
  Enrolment enrolment() const;
  void remember(const Enrolment& enrolment) const;

 private:
  Path path_;
};

}  // namespace covey::net
