#include "net/pki/identity.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "job/client_list.h"
#include "net/stored_json.h"

namespace covey::net {

void require_site_name(const std::string& name, const std::string& origin) {
  if (is_client_name(name) && name.size() <= kLongestCertificateName) return;
  throw bad_input(fmt::format("{}: {} cannot be a site's name", origin, in_quotes(name)),
                  fmt::format("use at most {} printable letters, and no '/'", kLongestCertificateName));
}

Key read_key(const Path& path) {
  const std::optional<Key> key = Key::from_pem(read_file(path, kMiB));
  if (!key) {
    throw bad_input(fmt::format("{} holds no private key", path.string()),
                    "restore it from a copy, with no password");
  }
  struct stat facts {};
  if (stat(path.c_str(), &facts) == 0 && (facts.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw bad_input(fmt::format("{} is a private key, and other users have access to it", path.string()),
                    "run: chmod 600 " + shell_word(path.string()));
  }
  return *key;
}

void make_private_folder(const Path& path) {
  std::error_code unreachable;
  if (std::filesystem::is_directory(path, unreachable)) return;
  make_folder(path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all, unreachable);
}

bool IdentityFolder::has_certificate() const {
  std::error_code unreachable;
  return std::filesystem::exists(certificate_file(), unreachable) || unreachable;
}

Identity IdentityFolder::load() const {
  if (!has_certificate()) {
    throw bad_input(fmt::format("--identity: {} holds no certificate", path_.string()),
                    std::filesystem::exists(request_file())
                        ? "have request.csr signed with `covey ca sign`, and put the result there as cert.pem"
                        : "the first time, add --join with a token from `covey ca invite`");
  }
  enrolment();
  const std::vector<Certificate> chain = Certificate::all_in(read_file(certificate_file(), kMiB));
  if (chain.size() < 2 || !chain[1].is_of(Holder::Authority)) {
    throw bad_input(
        fmt::format("{} does not hold a certificate and then its authority's", certificate_file().string()),
        "copy the whole file that `covey ca sign` wrote; or put your organisation's certificate first, and "
        "then its issuer's");
  }
  Identity identity{read_key(key_file()), chain[0], chain[1]};
  if (identity.key.public_digest() != identity.certificate.key().public_digest()) {
    throw bad_input(
        fmt::format("{} is for another key than the key.pem beside it", certificate_file().string()),
        "use the certificate that was signed for this folder's request.csr");
  }
  return identity;
}

Key IdentityFolder::own_key() const {
  const Path file = key_file();
  make_private_folder(path_);
  if (!std::filesystem::exists(path_ / "identity.json")) remember({});
  if (!std::filesystem::exists(file)) write_secret(file, {Key::generate().private_pem()});
  return read_key(file);
}

void IdentityFolder::store_certificate(const Certificate& certificate, const Certificate& authority) const {
  write_atomically(certificate_file(), certificate.pem() + authority.pem());
}

IdentityFolder::Enrolment IdentityFolder::enrolment() const {
  Enrolment found;
  if (!std::filesystem::exists(path_ / "identity.json")) return found;
  read_stored(path_ / "identity.json", [&](const Json& stored) {
    found = {stored.at("server"), stored.at("token_sha256")};
  });
  return found;
}

void IdentityFolder::remember(const Enrolment& enrolment) const {
  write_stored(path_ / "identity.json",
               {{"server", enrolment.server}, {"token_sha256", enrolment.token_digest}});
}

}  // namespace covey::net
