// Where a peer answers the others, and `covey status`.
#pragma once

#include "swarm/links.h"
#include "swarm/membership.h"
#include "swarm/workbench.h"

namespace covey::swarm {

// What a peer's parts share, once it has joined.
struct Commons {
  const Job& job;
  const RunFolder& folder;
  const Ledger& ledger;
  Membership& membership;
  Replica& replica;
  Links& links;
  Workbench& workbench;

  // The errand of the round that this peer leads, for its model. May be null.
  std::atomic<std::shared_ptr<const net::Errand>> errand = {};
};

class PeerDesk {
 public:
  // Callers are turned away until `open`. Throws bad input if the address cannot be had.
  PeerDesk(const net::IdentityFolder& identity, const net::Address& listen);
  ~PeerDesk();

  int port() const;

  // The commons must outlive the desk.
  void open(Commons& commons);

  // Whether it has sent something within so long.
  bool is_sending(double seconds) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace covey::swarm
