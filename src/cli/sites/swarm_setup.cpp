#include "cli/sites/swarm_setup.h"

#include "app/load_job.h"
#include "app/sites/shared_model.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "job/job_keys.h"

namespace covey {
namespace {

bool sets_site(const std::string& assignment) {
  return rules_of(site_keys(), assignment.substr(0, assignment.find('='))).swarm == InSwarm::InSiteFile;
}

const Document* find_in(const Document* map, std::initializer_list<const char*> path) {
  for (const char* key : path) map = map != nullptr ? map->find(key) : nullptr;
  return map;
}

// Swarm Learning's variables are set for a script's container, which here is the site's trainer.
std::string swarm_variable(const char* name, const SiteFile& site) {
  const Document* own = find_in(&site.document, {"trainer", "env", name});
  return lower_case(
      own != nullptr && own->kind == Document::Kind::Scalar ? own->text : value_of(own_environment(), name));
}

swarm::EtcdAccess::Tls etcd_tls(const SwarmOptions& options) {
  const net::Identity identity = net::IdentityFolder(options.identity.value()).load();
  swarm::EtcdAccess::Tls tls{identity.authority.pem(), identity.chain_pem(), identity.key.private_pem()};
  const auto certificates_in = [](const Path& file, const char* flag) {
    std::string pem = read_file(file, 16 * kMiB);
    if (!net::Certificate::all_in(pem).empty()) return pem;
    throw bad_input(fmt::format("{}: {} holds no certificate", flag, file.string()), "name a PEM file");
  };
  if (options.etcd_authority) tls = {certificates_in(*options.etcd_authority, "--etcd-ca"), "", ""};
  if (options.etcd_certificate) {
    tls.chain = certificates_in(*options.etcd_certificate, "--etcd-cert");
    tls.key = net::read_key(options.etcd_key.value()).private_pem();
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

}  // namespace

SwarmFiles read_swarm_files(const SwarmOptions& options) {
  JobOptions job_options = options.job;
  std::erase_if(job_options.overrides, sets_site);
  Document job = load_document(job_options);
  Document site = read_document(options.site);
  for (const std::string& assignment : options.job.overrides) {
    if (sets_site(assignment)) apply_override(site, assignment, "--set");
  }
  // Either file may say it.
  if (names_swarm_api(job) && site.find("trainer") != nullptr &&
      find_in(&site, {"trainer", "api"}) == nullptr) {
    site.set("trainer.api", Document::scalar("swarm"));
  }
  if (names_swarm_api(site) && find_in(&job, {"trainer", "api"}) == nullptr)
    job.set("trainer.api", Document::scalar("swarm"));
  if (names_swarm_api(job) != names_swarm_api(site)) {
    throw bad_input(fmt::format("only one of {} and {} is for a script under api: swarm",
                                options.job.file.string(), options.site.string()),
                    "such scripts train only with one another");
  }
  SwarmFiles files{std::move(job), parse_site_file(std::move(site), options.site)};
  if (options.identity) files.site.keys = {net::IdentityFolder(*options.identity).key_file()};
  if (options.etcd_key) files.site.keys.push_back(*options.etcd_key);
  return files;
}

bool is_loopback(const SwarmOptions& options, const SiteFile& site) {
  return options.loopback || swarm_variable("SWARM_LOOPBACK", site) == "true";
}

swarm::PeerSetup peer_setup(const SwarmOptions& options, const SiteFile& site) {
  if (!options.identity || !options.etcd || !options.listen) {
    throw bad_input(fmt::format("{} is required", !options.identity ? "--identity"
                                                  : !options.etcd   ? "--etcd"
                                                                    : "--listen"),
                    "give --identity DIR, --etcd URL and --listen HOST:PORT (docs/swarm.md), or train alone "
                    "with --loopback");
  }
  const double lease = seconds_of_flag("--lease", options.lease, 2, 3600);
  swarm::PeerSetup setup{
      net::IdentityFolder(*options.identity),
      {*options.etcd, [options] { return etcd_tls(options); }, std::clamp(lease / 4, 1.0, 10.0)},
      net::parse_address(*options.listen, "--listen", true)};
  if (options.advertise) setup.advertise = net::parse_address(*options.advertise, "--advertise");
  setup.lease_seconds = lease;
  setup.may_lead = !options.declines_to_lead && swarm_variable("SL_MAKE_ME_ADMIN", site) != "false";
  setup.changes_job = options.changes_job;
  require_usable(setup.identity);
  if ((options.etcd_authority || options.etcd_certificate) &&
      lower_case(*options.etcd).find("http://") != std::string::npos) {
    throw bad_input("--etcd has an http:// URL, to which --etcd-ca and --etcd-cert would not apply",
                    "write https://");
  }
  return setup;
}

void grant_wishes(const workers::SwarmWishes& wishes, const SwarmFiles& files, Job& job) {
  Document wished = files.job;
  const auto grant = [&](const char* option, const char* section, const char* key, const std::string& value) {
    const std::string path = fmt::format("{}.{}", section, key);
    if (const Document* stated = find_in(&files.job, {section, key}); stated == nullptr) {
      Document wish = Document::scalar(value);
      wish.origin = fmt::format("the script's {}", option);
      wished.set(path, wish);
    } else if (stated->text != value) {
      log::warning(fmt::format("the job's {}, {}, overrules the script's {}", path, stated->text, option));
    }
  };
  if (wishes.quorum > job.clients.count && find_in(&files.job, {"round", "quorum"}) == nullptr) {
    throw bad_input(fmt::format("the script's minPeers is {}, and the job lists {}", *wishes.quorum,
                                format_count(job.clients.count, "peer")),
                    "lower minPeers, or list more under `clients`");
  }
  if (wishes.quorum) grant("minPeers", "round", "quorum", std::to_string(*wishes.quorum));
  if (wishes.aggregate) grant("mergeMethod", "server", "aggregate", *wishes.aggregate);
  if (wishes.weight && files.site.weight && wishes.weight != files.site.weight) {
    log::warning(
        fmt::format("the site's weight, {}, overrules the script's nodeWeightage", *files.site.weight));
  }
  job = parse_coordinated_job(wished, job.file, JobRole::Peer);
}

}  // namespace covey
