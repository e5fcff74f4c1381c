#include "app/sites/run_peer.h"
#include "app/sites/site_loopback.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/sites/commands.h"
#include "cli/sites/site_progress.h"

namespace covey {
namespace {

swarm::EtcdAccess::Tls etcd_tls(const SwarmFlags& flags) {
  const net::Identity identity = net::IdentityFolder(flags.identity.value()).load();
  swarm::EtcdAccess::Tls tls{identity.authority.pem(), identity.chain_pem(), identity.key.private_pem()};
  const auto certificates_in = [](const Path& file, const char* flag) {
    std::string pem = read_file(file, 16 * kMiB);
    if (!net::Certificate::all_in(pem).empty()) return pem;
    throw bad_input(fmt::format("{}: {} holds no certificate", flag, file.string()), "name a PEM file");
  };
  if (flags.etcd_authority) tls = {certificates_in(*flags.etcd_authority, "--etcd-ca"), "", ""};
  if (flags.etcd_certificate) {
    tls.chain = certificates_in(*flags.etcd_certificate, "--etcd-cert");
    tls.key = net::read_key(flags.etcd_key.value()).private_pem();
  }
  return tls;
}

void require_usable(const net::IdentityFolder& folder) {
  if (!folder.has_certificate()) {
    throw bad_input(fmt::format("--identity: {} holds no certificate", folder.path().string()),
                    "make one with `covey ca issue`, or with `covey ca request` and `covey ca sign`");
  }
  const net::Identity identity = folder.load();
  const std::string hint = "have its request.csr signed again with `covey ca sign`, and replace cert.pem";
  if (const std::string fault = identity.certificate.fault_under(identity.authority); !fault.empty()) {
    throw bad_input(fmt::format("{} {}", folder.certificate_file().string(), fault), hint);
  }
  if (!identity.certificate.is_half_spent()) return;
  log::warning(fmt::format("{} expires at {}, and a swarm does not renew it; {}",
                           folder.certificate_file().string(),
                           net::format_time(identity.certificate.expires()), hint));
}

swarm::PeerSetup peer_setup(const SwarmFlags& flags, const SiteFile& site) {
  if (!flags.identity || !flags.etcd || !flags.listen) {
    throw bad_input(fmt::format("{} is required", !flags.identity ? "--identity"
                                                  : !flags.etcd   ? "--etcd"
                                                                  : "--listen"),
                    "give --identity DIR, --etcd URL and --listen HOST:PORT (docs/swarm.md), or train alone "
                    "with --loopback");
  }
  const double lease = seconds_of_flag("--lease", flags.lease, 2, 3600);
  swarm::PeerSetup setup{net::IdentityFolder(*flags.identity),
                         {*flags.etcd, [flags] { return etcd_tls(flags); }, std::clamp(lease / 4, 1.0, 10.0)},
                         net::parse_address(*flags.listen, "--listen", true)};
  if (flags.advertise) setup.advertise = net::parse_address(*flags.advertise, "--advertise");
  setup.lease_seconds = lease;
  setup.may_lead = !flags.declines_to_lead && swarm_variable("SL_MAKE_ME_ADMIN", site) != "false";
  setup.changes_job = flags.changes_job;
  require_usable(setup.identity);
  if ((flags.etcd_authority || flags.etcd_certificate) &&
      lower_case(*flags.etcd).find("http://") != std::string::npos) {
    throw bad_input("--etcd has an http:// URL, to which --etcd-ca and --etcd-cert would not apply",
                    "write https://");
  }
  return setup;
}

}  // namespace

void swarm_command(const SwarmFlags& flags) {
  SwarmFiles files = read_swarm_files(flags.job, flags.site, flags.identity);
  if (flags.etcd_key) files.site.keys.push_back(*flags.etcd_key);
  if (flags.loopback || swarm_variable("SWARM_LOOPBACK", files.site) == "true") {
    return print_loopback(loop_back_peer(files, flags.identity));
  }
  run_peer(files, peer_setup(flags, files.site), flags.out, {show_progress, SiteProgress(), print_result});
}

}  // namespace covey
