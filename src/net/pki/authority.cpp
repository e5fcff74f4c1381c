#include "net/pki/authority.h"

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "job/client_list.h"
#include "net/pki/digest.h"
#include "net/stored_json.h"

namespace covey::net {
namespace {

namespace fs = std::filesystem;

constexpr const char* kServerFile = "server-key.pem";
constexpr double kAuthoritySeconds = 30 * 365.25 * 24 * 3600;

std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().extension() != kPartialSuffix) files.push_back(entry.path());
  }
  return files;
}

Certificate first_certificate(const Path& path) {
  const std::vector<Certificate> found = Certificate::all_in(read_file(path, kMiB));
  if (found.empty()) {
    throw bad_input(fmt::format("{} holds no certificate", path.string()), "restore it from a copy");
  }
  return found.front();
}

const Path& checked_authority_folder(const Path& folder) {
  if (!Authority::is_in(folder)) {
    throw bad_input(fmt::format("{} holds no certificate authority", folder.string()),
                    "check the path, or make one with: covey ca init " + shell_word(folder.string()));
  }
  read_stored(folder / "authority.json", [](const Json& /*stored*/) {});
  return folder;
}

struct Invitation {
  std::string name;
  int64_t expires = 0;
  double certificate_seconds = 0;
  std::string used_by;  // a key's digest
  bool revoked = false;
  bool is_final = false;

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Invitation, name, expires, certificate_seconds, used_by, revoked, is_final)
};

Invitation read_invitation(const Path& path) {
  Invitation invitation;
  read_stored(path, [&](Json stored) {
    // Those of earlier releases lack it.
    stored.emplace("is_final", false);
    stored.get_to(invitation);
  });
  return invitation;
}

// The secret itself is not kept.
Path invitation_file(const Path& folder, const std::string& secret) {
  return folder / "invitations" / (in_hex(sha256(secret)) + ".json");
}

}  // namespace

bool Authority::is_in(const Path& folder) {
  std::error_code unreachable;
  return fs::exists(folder / "authority.json", unreachable) || unreachable;
}

Authority Authority::create(const Path& folder) {
  make_private_folder(folder);
  for (const char* name : {"authority.json", "ca.pem", "ca-key.pem"}) {
    if (!fs::exists(folder / name)) continue;
    throw bad_input(fmt::format("{} already holds an authority", folder.string()),
                    "use it as it is, or choose another folder");
  }
  const Key key = Key::generate();
  const Subject subject{Holder::Authority, "Covey authority " + in_hex(secret_bytes(4)), key};
  write_secret(folder / "ca-key.pem", {key.private_pem()});
  write_atomically(folder / "ca.pem", Certificate::issue(subject, kAuthoritySeconds, nullptr, key).pem());
  write_stored(folder / "authority.json", {});
  return Authority(folder);
}

Authority::Authority(const Path& folder)
    : folder_(checked_authority_folder(folder)), certificate_(first_certificate(folder / "ca.pem")) {
  if (!fs::exists(folder / "ca-key.pem") && delegated_identity()) return;
  if (key_.emplace(read_key(folder / "ca-key.pem")).public_digest() == certificate_.key().public_digest())
    return;
  throw bad_input(fmt::format("{}: ca.pem and ca-key.pem do not belong together", folder.string()),
                  "restore both from one copy");
}

Authority Authority::for_server(const Path& folder, const Identity& server) {
  make_private_folder(folder);
  const bool is_other = is_in(folder)
                            ? Authority(folder).key_ || Authority(folder).certificate_.fingerprint() !=
                                                            server.authority.fingerprint()
                            : fs::exists(folder / "ca-key.pem");
  if (is_other) {
    throw bad_input(fmt::format("{} already holds an authority's key, or another authority", folder.string()),
                    "choose another folder");
  }
  write_atomically(folder / "ca.pem", server.authority.pem());
  // In one file, so that a running server never reads one's key with another's certificate.
  write_secret(folder / kServerFile, {server.key.private_pem() + server.certificate.pem()});
  write_stored(folder / "authority.json", {});
  Authority made(folder);
  made.audit().add("delegated", {{"key", server.key.public_digest()},
                                 {"until", format_time(server.certificate.expires())}});
  return made;
}

std::optional<Identity> Authority::delegated_identity() const {
  if (key_ || !fs::exists(folder_ / kServerFile)) return std::nullopt;
  return Identity{read_key(folder_ / kServerFile), first_certificate(folder_ / kServerFile), certificate_};
}

Authority Authority::delegate(const Path& folder, const std::vector<std::string>& hosts,
                              double seconds) const {
  const Identity server = passing_identity(Holder::Server, "Covey server", hosts, seconds);
  Authority made = for_server(folder, server);
  const auto held = lock();
  for (const char* part : {"issued", "revoked"}) {
    if (fs::exists(folder_ / part))
      fs::copy(folder_ / part, folder / part,
               fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }
  audit().add("delegated",
              {{"key", server.key.public_digest()}, {"until", format_time(server.certificate.expires())}});
  return made;
}

void Authority::note_seen(const Certificate& certificate) const {
  const std::string name = certificate.name();
  if (key_ || !is_client_name(name)) return;
  const auto held = lock();
  const Path file = issued_file(name, certificate.key());
  if (fs::exists(file) && first_certificate(file).expires() >= certificate.expires()) return;
  make_folder(file.parent_path());
  write_atomically(file, certificate.pem());
}

Identity Authority::operator_identity() const {
  std::optional<Identity> server = delegated_identity();
  return server ? std::move(*server) : passing_identity(Holder::Operator, "/operator", {}, 600);
}

const Key& Authority::signing_key() const {
  if (key_) return *key_;
  throw bad_input("the server has only a delegated key, which signs no certificate",
                  "have the site's request.csr signed where the authority is, as with `covey ca sign`");
}

std::unique_ptr<File> Authority::lock() const {
  auto file = std::make_unique<File>(folder_ / ".lock", File::Mode::Append);
  file->lock();
  return file;
}

Token Authority::invite(const std::string& name, const Address& server, double open_seconds,
                        Validity validity) const {
  require_site_name(name, "covey ca invite");
  signing_key();
  const auto held = lock();
  Token token{certificate_.fingerprint(), secret_bytes(kTokenSecretBytes), name, server};
  std::set<std::string> hosts = invited_hosts();
  if (hosts.insert(server.host).second) write_stored(folder_ / "hosts.json", {{"hosts", hosts}});
  make_folder(folder_ / "invitations");
  write_stored(
      invitation_file(folder_, token.secret),
      Invitation{name, now() + std::llround(open_seconds), validity.seconds, "", false, validity.is_final});
  audit().add("invited", {{"site", name}});
  return token;
}

Certificate Authority::redeem(const std::string& secret, const Key& key) const {
  const Path file = invitation_file(folder_, secret);
  const auto refused = [](const std::string& cause) {
    return bad_input(cause, "ask for a new token, from `covey ca invite`");
  };
  if (!fs::exists(file)) throw refused("the token is not one that this server's authority gave");
  const auto held = lock();
  Invitation invitation = read_invitation(file);
  const std::string token = "the token for " + in_quotes(invitation.name);
  if (invitation.revoked) throw refused(token + " was revoked");
  if (!invitation.used_by.empty() && invitation.used_by != key.public_digest()) {
    throw bad_input(token + " has already been used",
                    "start the site from the folder that used it; if that is not yours, have the name "
                    "revoked, and ask for a new token");
  }
  if (now() >= invitation.expires) {
    throw refused(fmt::format("{} expired at {}", token, format_time(invitation.expires)));
  }
  // Asking again must not put the end off.
  if (const Path given = issued_file(invitation.name, key);
      !invitation.used_by.empty() && !is_revoked(invitation.used_by) && fs::exists(given)) {
    return first_certificate(given);
  }
  Certificate certificate = sign_under_lock({Holder::Site, invitation.name, key, {}, invitation.is_final},
                                            invitation.certificate_seconds);
  invitation.used_by = key.public_digest();
  write_stored(file, invitation);
  return certificate;
}

Path Authority::issued_file(const std::string& name, const Key& key) const {
  return folder_ / "issued" / name / (key.public_digest() + ".pem");
}

Certificate Authority::sign_under_lock(const Subject& subject, double seconds) const {
  const std::string& name = subject.name;
  const std::string digest = subject.key.public_digest();
  if (is_revoked(digest)) {
    throw bad_input(fmt::format("the key of {} was revoked", in_quotes(name)),
                    "start again in an empty identity folder, which gets a new key");
  }
  Certificate certificate = Certificate::issue(subject, seconds, &certificate_, signing_key());
  make_folder(folder_ / "issued" / name);
  write_atomically(issued_file(name, subject.key), certificate.pem());
  audit().add("signed", {{"site", name}, {"key", digest}, {"until", format_time(certificate.expires())}});
  return certificate;
}

Certificate Authority::sign(const std::string& name, const Key& key, Validity validity,
                            const std::vector<std::string>& hosts, Holder holder) const {
  require_site_name(name, "covey ca");
  const auto held = lock();
  return sign_under_lock({holder, name, key, hosts, validity.is_final}, validity.seconds);
}

Certificate Authority::renew(const Certificate& earlier) const {
  const std::string name = earlier.name();
  require_site_name(name, "a renewal");
  const auto held = lock();
  const Path last = issued_file(name, earlier.key());
  if (earlier.is_final() || (fs::exists(last) && first_certificate(last).is_final())) {
    throw bad_input(
        fmt::format("the key of {} was given an end with --valid, so nothing is renewed", in_quotes(name)),
        "to take part for longer, ask for a new token");
  }
  if (!earlier.is_half_spent()) {
    throw bad_input(
        fmt::format("the certificate of {} is not due for renewal, by the server's clock", in_quotes(name)),
        "check both machines' clocks");
  }
  return sign_under_lock({Holder::Site, name, earlier.key(), earlier.hosts()},
                         static_cast<double>(earlier.expires() - earlier.issued()));
}

Authority::Revoked Authority::revoke(const std::string& name) const {
  require_site_name(name, "covey ca revoke");
  const auto held = lock();
  Revoked revoked;
  std::set<std::string> names;
  for (const Path& file : files_in(folder_ / "invitations")) {
    Invitation invitation = read_invitation(file);
    names.insert(invitation.name);
    if (invitation.name != name || invitation.revoked || !invitation.used_by.empty()) continue;
    invitation.revoked = true;
    write_stored(file, invitation);
    ++revoked.invitations;
  }
  for (const Path& file : files_in(folder_ / "issued" / name)) {
    if (is_revoked(file.stem())) continue;
    make_folder(folder_ / "revoked");
    write_atomically(folder_ / "revoked" / file.stem(), name + "\n");
    ++revoked.certificates;
  }
  for (const Path& site : files_in(folder_ / "issued")) names.insert(site.filename());
  if (names.contains(name)) {
    audit().add("revoked", {{"site", name}});
    return revoked;
  }
  throw bad_input(
      fmt::format("{} has never invited, signed for or seen {}", folder_.string(), in_quotes(name)),
      names.empty() ? "check the folder" : "it knows " + first_few({names.begin(), names.end()}));
}

bool Authority::is_revoked(const std::string& key_digest) const {
  return fs::exists(folder_ / "revoked" / key_digest);
}

std::vector<Authority::Grant> Authority::grants() const {
  std::vector<Grant> found;
  const auto add = [&](const std::string& name, const char* kind, bool revoked, int64_t expires) {
    found.push_back({name, kind, revoked ? "revoked" : now() >= expires ? "expired" : "valid", expires});
  };
  for (const Path& site : files_in(folder_ / "issued")) {
    for (const Path& file : files_in(site)) {
      add(site.filename(), "certificate", is_revoked(file.stem()), first_certificate(file).expires());
    }
  }
  for (const Path& file : files_in(folder_ / "invitations")) {
    const Invitation invitation = read_invitation(file);
    if (invitation.used_by.empty()) add(invitation.name, "token", invitation.revoked, invitation.expires);
  }
  std::ranges::sort(found, {}, [](const Grant& grant) { return std::pair(grant.name, grant.expires); });
  return found;
}

std::map<std::string, std::string> Authority::shut_out() const {
  std::map<std::string, std::string> reasons;
  std::set<std::string> admitted;
  for (const Grant& grant : grants()) {
    if (grant.state == "valid") admitted.insert(grant.name);
    if (grant.state == "revoked") reasons[grant.name] = "was revoked";
    if (grant.state == "expired" && grant.kind == "certificate") {
      reasons[grant.name] = "has a certificate that expired at " + format_time(grant.expires);
    }
  }
  for (const std::string& name : admitted) reasons.erase(name);
  return reasons;
}

std::set<std::string> Authority::invited_hosts() const {
  std::set<std::string> hosts;
  if (fs::exists(folder_ / "hosts.json")) {
    read_stored(folder_ / "hosts.json", [&](const Json& stored) { stored.at("hosts").get_to(hosts); });
  }
  return hosts;
}

Identity Authority::passing_identity(Holder holder, const std::string& name,
                                     const std::vector<std::string>& hosts, double seconds) const {
  const Key key = Key::generate();
  return {key, Certificate::issue({holder, name, key, hosts}, seconds, &certificate_, signing_key()),
          certificate_};
}

}  // namespace covey::net
