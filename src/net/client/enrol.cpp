#include "net/client/enrol.h"

#include "base/log.h"
#include "base/text.h"
#include "covey.grpc.pb.h"
#include "net/pki/digest.h"
#include "net/transport/back_off.h"
#include "net/transport/transport.h"
#include "net/transport/wire.h"

namespace covey::net {
namespace {

constexpr double kCallSeconds = 20;

// The server shows its authority's certificate, which the token has only the fingerprint of.
std::vector<Certificate> ask_for_certificate(const Token& token, const Address& server, const Key& key) {
  const auto authority = std::make_shared<std::optional<Certificate>>();
  const SecureChannel line(server, nullptr,
                           [authority, check_chain = server_chain_check(token.authority, server)](
                               const std::vector<Certificate>& chain) {
                             std::optional<Refusal> refusal = check_chain(chain);
                             if (!refusal) *authority = chain[1];
                             return refusal;
                           });
  wire::Enrolment enrolment;
  enrolment.set_secret(token.secret);
  enrolment.set_request(Request{token.name, key}.pem());
  wire::Issued issued;
  line.check(wire::Federation::Stub(line.channel()).Enrol(new_call(kCallSeconds).get(), enrolment, &issued));
  return {checked_certificate(issued.certificate(), token.name, key, authority->value()), authority->value()};
}

}  // namespace

void enrol(const IdentityFolder& folder, const Token& token, const Address& server) {
  const std::string digest = in_hex(sha256(token.secret));
  if (folder.has_certificate()) {
    const Identity earlier = folder.load();
    if (folder.enrolment().token_digest == digest) return;
    if (earlier.name() != token.name || earlier.authority.fingerprint() != token.authority) {
      throw bad_input(
          fmt::format("--join: {} holds the identity of {}{}", folder.path().string(),
                      in_quotes(earlier.name()),
                      earlier.name() == token.name ? " in another federation"
                                                   : ", and the token is for " + in_quotes(token.name)),
          "give the new identity a folder of its own");
    }
  }
  require_site_name(token.name, "--join");
  const Key key = folder.own_key();
  for (BackOff back_off;; back_off.sleep()) {
    try {
      const std::vector<Certificate> chain = ask_for_certificate(token, server, key);
      // In this order, so that a crash leaves a folder that the same token can complete.
      folder.remember({server.text(), ""});
      folder.store_certificate(chain[0], chain[1]);
      folder.remember({server.text(), digest});
      return log::note(fmt::format("enrolled as {}; from now on, --identity {} is enough",
                                   in_quotes(token.name), shell_word(folder.path().string())));
    } catch (const Refusal& refusal) {
      if (!refusal.is_passing()) throw;
      back_off.complain(refusal);
    }
  }
}

Overview ask_for_overview(const Identity& identity, const Address& server, bool with_statistics) {
  const ChainCheck check_chain = [identity,
                                  server](const std::vector<Certificate>& chain) -> std::optional<Refusal> {
    // A swarm's peer answers too, and has a site's certificate.
    if (!chain.empty() && chain[0].is_of(Holder::Site) && chain[0].fault_under(identity.authority).empty())
      return std::nullopt;
    return server_chain_check(identity.authority.fingerprint(), server)(chain);
  };
  const SecureChannel line(server, &identity, check_chain);
  wire::Enquiry enquiry;
  enquiry.set_wants_statistics(with_statistics);
  wire::Overview overview;
  try {
    line.check(
        wire::Federation::Stub(line.channel()).Status(new_call(kCallSeconds).get(), enquiry, &overview));
  } catch (const Refusal& refusal) {
    if (!refusal.is_passing()) throw;
    throw failure(refusal.what(), refusal.hint());
  }
  return from_wire(overview);
}

}  // namespace covey::net
