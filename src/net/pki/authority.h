// A federation's certificate authority: a folder that commands and running servers share. A delegated one has
// a server's key in place of the authority's, and can sign nothing.
#pragma once

#include <map>
#include <set>

#include "net/audit_log.h"
#include "net/pki/identity.h"
#include "net/pki/token.h"

namespace covey::net {

// How long a site's certificate lasts, and whether that is the end of it.
struct Validity {
  double seconds = 0;
  bool is_final = false;
};

// Its methods are safe beside one another, in any thread or process. They throw bad input with the reason.
class Authority {
 public:
  static Authority create(const Path& folder);

  // Makes a delegated folder, or gives one a new server's identity.
  static Authority for_server(const Path& folder, const Identity& server);

  static bool is_in(const Path& folder);
  explicit Authority(const Path& folder);

  const Certificate& certificate() const { return certificate_; }

  // Null unless the folder is delegated. It is read afresh, since it may be replaced.
  std::optional<Identity> delegated_identity() const;

  // With a new key for the server, and all that is known of the sites' certificates.
  Authority delegate(const Path& folder, const std::vector<std::string>& hosts, double seconds) const;

  // So that a delegated folder can list and revoke a certificate that was signed elsewhere.
  void note_seen(const Certificate& certificate) const;

  const Path& folder() const { return folder_; }
  AuditLog& audit() const { return *audit_; }

  // The token can be used for `open_seconds`.
  Token invite(const std::string& name, const Address& server, double open_seconds, Validity validity) const;

  // A token serves one key. That key may ask again, in case the answer was lost.
  Certificate redeem(const std::string& secret, const Key& key) const;

  Certificate sign(const std::string& name, const Key& key, Validity validity,
                   const std::vector<std::string>& hosts = {}, Holder holder = Holder::Site) const;

  // For the same name, key and length of time. Not before half of that is gone, and never for a key whose
  // last certificate is final.
  Certificate renew(const Certificate& earlier) const;

  // Ends all that the name has so far. It can then be invited again, with a new key.
  struct Revoked {
    int certificates = 0;
    int invitations = 0;
  };
  Revoked revoke(const std::string& name) const;
  bool is_revoked(const std::string& key_digest) const;

  // Each certificate, and each token that has not been used, by name.
  struct Grant {
    std::string name;
    std::string kind;   // certificate or token
    std::string state;  // valid, expired or revoked
    int64_t expires = 0;
  };
  std::vector<Grant> grants() const;

  // The names that could once join, and now have no certificate or token to do it with. Each has why, as in
  // "was revoked".
  std::map<std::string, std::string> shut_out() const;

  // Those that tokens have sent sites to.
  std::set<std::string> invited_hosts() const;

  // With a key that is never stored, for this process's own use.
  Identity passing_identity(Holder holder, const std::string& name, const std::vector<std::string>& hosts,
                            double seconds) const;

  // For whoever holds this folder, to look at a server with.
  Identity operator_identity() const;

 private:
  const Key& signing_key() const;
  std::unique_ptr<File> lock() const;
  Path issued_file(const std::string& name, const Key& key) const;
  Certificate sign_under_lock(const Subject& subject, double seconds) const;

  Path folder_;
  Certificate certificate_;
  std::optional<Key> key_;  // none if it is delegated
  std::shared_ptr<AuditLog> audit_ = std::make_shared<AuditLog>(folder_);
};

}  // namespace covey::net
