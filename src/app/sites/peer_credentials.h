// What a peer shows to etcd and to the other peers. Both functions throw bad input.
#pragma once

#include "net/pki/identity.h"
#include "swarm/etcd.h"

namespace covey {

// Each takes the place of the identity's own.
struct EtcdTlsFiles {
  std::optional<Path> authority;
  std::optional<Path> certificate;
  std::optional<Path> key;
};

swarm::EtcdAccess::Tls etcd_tls(const net::IdentityFolder& folder, const EtcdTlsFiles& files);

// Warns if its certificate is half spent.
void require_usable_identity(const net::IdentityFolder& folder);

}  // namespace covey
