// etcd in memory, with revisions, leases, transactions and watches. Each request, answer and change that is
// watched is a step of the schedule.
#pragma once

#include <condition_variable>
#include <map>

#include "protocol/fakes/schedule.h"
#include "swarm/etcd.h"

namespace covey::testing {

// Its methods are safe in any thread.
class FakeEtcd {
 public:
  using Value = swarm::Etcd::Value;
  using Values = swarm::Etcd::Values;

  // `on_put` is called at the instant of each change that is not a removal. The schedule must outlive this.
  explicit FakeEtcd(Schedule& schedule, std::function<void(const Value&)> on_put = {})
      : schedule_(schedule), on_put_(std::move(on_put)) {}

  // As the real client would at another endpoint, it tries a call once more, so a transaction may be sent
  // twice. One that has timed out may still be done later.
  std::unique_ptr<swarm::Etcd> client(double call_seconds);

 private:
  class Client;

  struct Lease {
    double seconds = 0;
    double end = 0;
  };

  // All of these are under the lock.
  int64_t revision() const { return 1 + std::ssize(history_); }
  std::vector<Value> find(const std::string& key) const;
  bool transact(const swarm::Etcd::Transaction& transaction);
  void end_lease(int64_t lease);

  // Does what is due, and returns when the next thing will be.
  double catch_up();

  Schedule& schedule_;
  const std::function<void(const Value&)> on_put_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, Value> values_;
  std::vector<Values> history_;
  std::map<int64_t, Lease> leases_;
  int64_t last_lease_ = 0;
  std::multimap<double, swarm::Etcd::Transaction> late_;  // by arrival
};

}  // namespace covey::testing
