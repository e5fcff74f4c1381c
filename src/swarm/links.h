// A peer's calls to the others. Each is dialled where the ledger says, and trusted by its name.
#pragma once

#include <list>
#include <thread>

#include "net/network.h"
#include "net/server/pending_task.h"
#include "swarm/replica.h"

namespace covey::swarm {

// Smaller than a site's, since a slow link must carry one within a lease.
constexpr int kLargestPeerChunk = 256 << 10;

// Its methods are safe in any thread. A call throws a Refusal if it fails, is stopped, or falls silent.
class Links {
 public:
  Links(net::Network& network, net::IdentityFolder identity, std::string run, double silence_seconds);
  ~Links();

  // Empty if the peer failed at the task. The answer's tensors go into the task's spool.
  std::optional<net::Answer> perform(const Member& peer, const net::PendingTask& pending, int site,
                                     const std::stop_token& stop);

  // Returns once the peer has it on its disk.
  void have_stored(const Member& peer, const Offer& offer, const std::stop_token& stop);

  Replica::Download state_from(const Member& peer, const Offer& offer, const std::stop_token& stop);
  StoredTensors fetch_model(const Member& peer, uint64_t checksum, const Descriptor& file);

  // Why the last call failed, if nothing has been heard from that process since.
  std::string fault_of(const Member& peer) const;

  // So that all are tried afresh.
  void forget_faults();

 private:
  struct Link;
  class Call;

  std::shared_ptr<Link> link_to(const Member& peer);
  void cut_silent_calls();

  net::Network& network_;
  const net::IdentityFolder identity_;
  const std::string run_;
  const double silence_seconds_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Link>> links_;
  std::map<int64_t, std::string> faults_;  // by the peer's lease
  std::list<Call*> calls_;
  std::jthread watcher_;
};

}  // namespace covey::swarm
