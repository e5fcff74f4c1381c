#include "app/sites/peer_credentials.h"
#include "app/sites/run_peer.h"
#include "app/sites/site_loopback.h"
#include "base/text.h"
#include "cli/progress.h"
#include "cli/results.h"
#include "cli/sites/commands.h"
#include "cli/sites/site_progress.h"

namespace covey {
namespace {

swarm::PeerSetup peer_setup(const SwarmFlags& flags, const SiteFile& site) {
  if (!flags.identity || !flags.etcd || !flags.listen) {
    throw bad_input(fmt::format("{} is required", !flags.identity ? "--identity"
                                                  : !flags.etcd   ? "--etcd"
                                                                  : "--listen"),
                    "give --identity DIR, --etcd URL and --listen HOST:PORT (docs/swarm.md), or train alone "
                    "with --loopback");
  }
  const double lease = seconds_of_flag("--lease", flags.lease, 2, 3600);
  const auto tls = [flags] {
    return etcd_tls(net::IdentityFolder(flags.identity.value()),
                    {flags.etcd_authority, flags.etcd_certificate, flags.etcd_key});
  };
  swarm::PeerSetup setup{net::IdentityFolder(*flags.identity),
                         {*flags.etcd, tls, std::clamp(lease / 4, 1.0, 10.0)},
                         net::parse_address(*flags.listen, "--listen", true)};
  if (flags.advertise) setup.advertise = net::parse_address(*flags.advertise, "--advertise");
  setup.lease_seconds = lease;
  setup.may_lead = !flags.declines_to_lead && swarm_variable("SL_MAKE_ME_ADMIN", site) != "false";
  setup.changes_job = flags.changes_job;
  require_usable_identity(setup.identity);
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
