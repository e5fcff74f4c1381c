// Where a peer answers the others, and `covey status`.
#pragma once

#include "swarm/links.h"
#include "swarm/membership.h"
#include "swarm/task_queue.h"

namespace covey::swarm {

// The pending task of the round that this peer leads, for its model. May be null. It has a mutex since GCC
// 12's std::atomic<std::shared_ptr> leaves a load unordered with the next store.
class LedTask {
 public:
  void set(std::shared_ptr<const net::PendingTask> pending) {
    const std::lock_guard lock(mutex_);
    pending_.swap(pending);
  }

  std::shared_ptr<const net::PendingTask> get() const {
    const std::lock_guard lock(mutex_);
    return pending_;
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const net::PendingTask> pending_;
};

// What a peer's parts share, once it has joined.
struct PeerContext {
  const Job& job;
  const RunFolder& folder;
  const Ledger& ledger;
  Membership& membership;
  Replica& replica;
  Links& links;
  TaskQueue& task_queue;

  LedTask led_task = {};
};

class PeerEndpoint {
 public:
  // Callers are turned away until `open`. Throws bad input if the address cannot be had.
  PeerEndpoint(net::Network& network, const net::IdentityFolder& identity, const net::Address& listen);
  ~PeerEndpoint();

  int port() const;

  // The context must outlive the endpoint.
  void open(PeerContext& context);

  // Whether it has sent something within so long.
  bool is_sending(double seconds) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace covey::swarm
