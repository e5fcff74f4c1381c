#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/sites/commands.h"
#include "net/pki/authority.h"

namespace covey {
namespace {

double lifetime(const char* flag, const std::string& text) {
  return seconds_of_flag(flag, text, 1, 3650 * 24 * 3600);
}

net::Validity validity_of(const CaOptions& options) {
  if (options.valid) return {lifetime("--valid", *options.valid), true};
  return {lifetime("--renewable", options.renewable), false};
}

std::vector<std::string> hosts_of(const CaOptions& options) {
  std::vector<std::string> hosts = options.hosts;
  for (std::string& host : hosts) host = net::parse_host(host, "--host");
  return hosts;
}

net::Holder holder_of(const CaOptions& options) {
  return options.is_operator ? net::Holder::Operator : net::Holder::Site;
}

net::IdentityFolder new_identity_folder(const CaOptions& options, const std::string& command) {
  net::require_site_name(options.name, command);
  net::IdentityFolder folder(options.out);
  if (!folder.has_certificate()) return folder;
  throw bad_input(fmt::format("--out: {} already holds an identity", options.out.string()),
                  "choose another folder; to renew this one offline, have its request.csr signed again");
}

void write_request(const net::IdentityFolder& folder, const std::string& name) {
  write_atomically(folder.request_file(), net::Request{name, folder.own_key()}.pem());
}

}  // namespace

double seconds_of_flag(const std::string& flag, const std::string& text, double least, double most) {
  // A bare 365 is more likely meant as days than as seconds.
  const std::optional<double> seconds = parse_number(text) ? std::nullopt : parse_duration(text);
  if (seconds && *seconds >= least && *seconds <= most) return *seconds;
  throw bad_input(
      fmt::format("{}: expected a length of time from {} to {}, found {}", flag, format_duration(least),
                  most < 24 * 3600 ? format_duration(most) : fmt::format("{}d", most / (24 * 3600)),
                  in_quotes(text)),
      "write it with its unit, as in 30s, 12h or 90d");
}

void ca_init(const CaOptions& options) {
  net::Authority::create(options.folder);
  log::note(
      fmt::format("made an authority in {0}; keep that folder secret, and keep a copy. Next: covey ca invite "
                  "{0} NAME --server HOST:PORT",
                  shell_word(options.folder.string())));
}

void ca_invite(const CaOptions& options) {
  const net::Token token = net::Authority(options.folder)
                               .invite(options.name, net::parse_address(options.server, "--server"),
                                       lifetime("--expires", options.expires), validity_of(options));
  fmt::print("{}\n", token.text());
}

void ca_issue(const CaOptions& options) {
  const net::Validity validity = validity_of(options);
  const net::Authority authority(options.folder);
  const std::vector<std::string> hosts = hosts_of(options);
  const net::IdentityFolder folder = new_identity_folder(options, "covey ca issue");
  write_request(folder, options.name);
  folder.store_certificate(
      authority.sign(options.name, folder.own_key(), validity, hosts, holder_of(options)),
      authority.certificate());
  log::note(fmt::format("{} is the identity of {}; it holds a private key, so carry it safely",
                        options.out.string(), in_quotes(options.name)));
}

void ca_request(const CaOptions& options) {
  const net::IdentityFolder folder = new_identity_folder(options, "covey ca request");
  write_request(folder, options.name);
  log::note(fmt::format(
      "send {} to be signed with `covey ca sign`, and save the answer as {}; the key's fingerprint is {}",
      folder.request_file().string(), folder.certificate_file().string(), folder.own_key().public_digest()));
}

void ca_sign(const CaOptions& options) {
  const net::Validity validity = validity_of(options);
  const net::Authority authority(options.folder);
  const std::optional<net::Request> request = net::Request::from_pem(read_file(options.request, kMiB));
  if (!request) {
    throw bad_input(
        fmt::format("{} is not a sound signing request, or its key is weak", options.request.string()),
        "give the request.csr that `covey ca request` wrote");
  }
  if (std::error_code absent; std::filesystem::exists(options.out, absent)) {
    // Only an earlier certificate for the same key may be replaced.
    const std::vector<net::Certificate> earlier = net::Certificate::all_in(read_file(options.out, kMiB));
    if (earlier.empty() || earlier.front().key().public_digest() != request->key.public_digest()) {
      throw bad_input(fmt::format("--out: {} exists, and holds something else", options.out.string()),
                      "choose another file");
    }
  }
  const net::Certificate certificate =
      authority.sign(request->name, request->key, validity, hosts_of(options), holder_of(options));
  write_atomically(options.out, certificate.pem() + authority.certificate().pem());
  log::note(fmt::format(
      "signed for {} until {}; the key's fingerprint is {}. The site saves {} as cert.pem, beside its key",
      in_quotes(request->name), net::format_time(certificate.expires()), request->key.public_digest(),
      options.out.string()));
}

void ca_delegate(const CaOptions& options) {
  std::vector<std::string> hosts = hosts_of(options);
  hosts.insert(hosts.end(), {"localhost", "127.0.0.1", "::1"});
  net::Authority(options.folder)
      .delegate(options.out, hosts, lifetime("--valid", options.valid.value_or("90d")));
  log::note(fmt::format(
      "carry {0} to the server, and start that with --ca {0}; it can sign nothing, so {1} may stay offline",
      shell_word(options.out.string()), options.folder.string()));
}

void ca_adopt(const CaOptions& options) {
  const std::vector<net::Certificate> chain = net::Certificate::all_in(read_file(options.certificate, kMiB));
  const auto require = [&](bool holds, const std::string& problem, const char* hint) {
    if (!holds) throw bad_input(fmt::format("--cert: {} {}", options.certificate.string(), problem), hint);
  };
  require(chain.size() >= 2 && chain[1].is_of(net::Holder::Authority) && chain[0].is_signed_by(chain[1]),
          "does not hold a certificate and then its issuer's", "join the two, as PEM, the server's first");
  const net::Identity server{net::read_key(options.key), chain[0], chain[1]};
  require(server.key.public_digest() == chain[0].key().public_digest(), "is for another key than --key",
          "give the pair");
  require(chain[0].is_of(net::Holder::Server) && !chain[0].hosts().empty(), "is not a TLS server's",
          "ask for one with the server's names among its alternative names");
  net::Authority::for_server(options.folder, server);
  log::note(fmt::format("start the server with --ca {}; it takes the sites whose certificates {} has issued",
                        shell_word(options.folder.string()), in_quotes(chain[1].name())));
}

void ca_list(const CaOptions& options) {
  const std::vector<net::Authority::Grant> grants = net::Authority(options.folder).grants();
  size_t widest = 4;
  for (const auto& grant : grants) widest = std::max(widest, grant.name.size());
  fmt::print("{:<{}}  {:<11}  {:<7}  until\n", "site", widest, "has", "state");
  for (const auto& [name, kind, state, expires] : grants) {
    fmt::print("{:<{}}  {:<11}  {:<7}  {}\n", printable(name), widest, kind, state,
               net::format_time(expires));
  }
}

void ca_revoke(const CaOptions& options) {
  const net::Authority::Revoked revoked = net::Authority(options.folder).revoke(options.name);
  log::note(fmt::format("revoked {} and {} of {}", format_count(revoked.certificates, "certificate"),
                        format_count(revoked.invitations, "unused token"), in_quotes(options.name)));
  if (net::Authority(options.folder).delegated_identity())
    log::warning("revoke it where the authority is too, or any folder that is delegated later lets it in");
}

}  // namespace covey
