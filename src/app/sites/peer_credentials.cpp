#include "app/sites/peer_credentials.h"

#include "base/log.h"
#include "base/units.h"

namespace covey {

swarm::EtcdAccess::Tls etcd_tls(const net::IdentityFolder& folder, const EtcdTlsFiles& files) {
  const net::Identity identity = folder.load();
  swarm::EtcdAccess::Tls tls{identity.authority.pem(), identity.chain_pem(), identity.key.private_pem()};
  const auto certificates_in = [](const Path& file, const char* flag) {
    std::string pem = read_file(file, 16 * kMiB);
    if (!net::Certificate::all_in(pem).empty()) return pem;
    throw bad_input(fmt::format("{}: {} holds no certificate", flag, file.string()), "name a PEM file");
  };
  if (files.authority) tls = {certificates_in(*files.authority, "--etcd-ca"), "", ""};
  if (files.certificate) {
    tls.chain = certificates_in(*files.certificate, "--etcd-cert");
    tls.key = net::read_key(files.key.value()).private_pem();
  }
  return tls;
}

void require_usable_identity(const net::IdentityFolder& folder) {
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

}  // namespace covey
