#include "protocol/fakes/fake_etcd.h"

#include <algorithm>
#include <cmath>

#include "swarm/waiting.h"

namespace covey::testing {
namespace {

bool names_key(const std::string& pattern, const std::string& key) {
  return pattern.ends_with('/') ? key.starts_with(pattern) : key == pattern;
}

}  // namespace

std::vector<FakeEtcd::Value> FakeEtcd::find(const std::string& key) const {
  std::vector<Value> found;
  for (const auto& [name, value] : values_) {
    if (names_key(key, name)) found.push_back(value);
  }
  return found;
}

bool FakeEtcd::transact(const swarm::Etcd::Transaction& transaction) {
  for (const auto& [key, wanted] : transaction.revisions) {
    const std::vector<Value> found = find(key);
    if (found.empty() ? wanted != 0
                      : std::ranges::count(found, wanted, &Value::revision) < std::ssize(found)) {
      return false;
    }
  }
  const auto has_no_lease = [&](const Value& value) {
    return value.lease != 0 && !leases_.contains(value.lease);
  };
  if (std::ranges::any_of(transaction.changes, has_no_lease)) return false;
  Values changes{revision() + 1, {}};
  for (Value change : transaction.changes) {
    change.revision = changes.revision;
    if (change.is_removed && values_.erase(change.key) == 0) continue;
    if (!change.is_removed) values_[change.key] = change;
    if (!change.is_removed && on_put_) on_put_(change);
    changes.values.push_back(change);
  }
  if (!changes.values.empty()) history_.push_back(changes);
  changed_.notify_all();
  return true;
}

void FakeEtcd::end_lease(int64_t lease) {
  if (leases_.erase(lease) == 0) return;
  swarm::Etcd::Transaction removal;
  for (const auto& [key, value] : values_) {
    if (value.lease == lease) removal.changes.push_back({.key = key, .value = "", .is_removed = true});
  }
  transact(removal);
}

double FakeEtcd::catch_up() {
  while (!late_.empty() && has_come(late_.begin()->first)) transact(late_.extract(late_.begin()).mapped());
  double next = late_.empty() ? INFINITY : late_.begin()->first;
  for (const auto& [id, lease] : std::map(leases_)) {
    if (has_come(lease.end)) {
      end_lease(id);
    } else {
      next = std::min(next, lease.end);
    }
  }
  return next;
}

class FakeEtcd::Client final : public swarm::Etcd {
 public:
  Client(FakeEtcd& etcd, double call_seconds) : etcd_(etcd), call_seconds_(call_seconds) {}

  Values get(const std::string& key) override {
    Values found;
    call("etcd's get", [&] { found = {etcd_.revision(), etcd_.find(key)}; });
    return found;
  }

  bool transact(const Transaction& transaction) override {
    bool succeeded = false;
    call(
        "etcd's transaction", [&] { succeeded = etcd_.transact(transaction); }, &transaction);
    return succeeded;
  }

  void watch(const std::string& key, int64_t revision, const std::stop_token& stop,
             const std::function<void(const Values&)>& take) override {
    while (std::optional<Values> changes = changes_after(revision, stop)) {
      revision = changes->revision;
      std::erase_if(changes->values, [&](const Value& value) { return !names_key(key, value.key); });
      if (changes->values.empty()) continue;
      const Schedule::Fate fate = etcd_.schedule_.step("etcd's watch");
      const double delay = arrival(fate) - fake_seconds() + (fate.hangs ? call_seconds_ : 0);
      if (!swarm::rest(stop, delay) || fate.fails || fate.hangs || is_dead()) return;
      take(*changes);
    }
  }

  int64_t grant_lease(double seconds) override {
    int64_t lease = 0;
    call("etcd's grant", [&] {
      lease = ++etcd_.last_lease_;
      etcd_.leases_[lease] = {seconds, fake_seconds() + seconds};
    });
    return lease;
  }

  void revoke_lease(int64_t lease) override {
    call("etcd's revocation", [&] { etcd_.end_lease(lease); });
  }

  bool renew_lease(int64_t lease) override {
    bool is_alive = false;
    call("etcd's renewal", [&] {
      is_alive = etcd_.leases_.contains(lease);
      if (is_alive) etcd_.leases_[lease].end = fake_seconds() + etcd_.leases_[lease].seconds;
    });
    return is_alive;
  }

  void check_endpoints() override { get("/covey"); }

 private:
  static bool is_dead() { return own_process() != nullptr && own_process()->is_dead(); }

  double arrival(const Schedule::Fate& fate) const {
    const int machine = own_process() != nullptr ? own_process()->machine : 0;
    return etcd_.schedule_.arrival(machine, Schedule::kEtcdMachine, fate.delay);
  }

  std::optional<Values> changes_after(int64_t revision, const std::stop_token& stop) {
    std::unique_lock lock(etcd_.mutex_);
    while (!stop.stop_requested()) {
      const double next = etcd_.catch_up();
      if (etcd_.revision() > revision) return etcd_.history_.at(revision - 1);
      etcd_.changed_.wait_until(lock, stop, as_instant(next),
                                [&] { return etcd_.revision() > revision || etcd_.catch_up() < next; });
    }
    return std::nullopt;
  }

  // Whether a request or an answer gets there in time.
  bool travels(const std::string& what, double deadline, const Transaction* transaction) {
    const Schedule::Fate fate = etcd_.schedule_.step(what);
    const bool is_lost = fate.fails || fate.hangs || is_dead();
    const double time = arrival(fate);
    if (!is_lost && time > deadline && transaction != nullptr) {
      const std::lock_guard lock(etcd_.mutex_);
      etcd_.late_.emplace(time, *transaction);
      etcd_.changed_.notify_all();
    }
    sleep_until(fate.hangs ? deadline : std::min(time, deadline));
    return !is_lost && time <= deadline;
  }

  void call(const std::string& what, const std::function<void()>& work,
            const Transaction* transaction = nullptr) {
    for (int endpoint = 0; endpoint < 2; ++endpoint) {
      const double deadline = fake_seconds() + call_seconds_;
      if (!travels(what, deadline, transaction)) continue;
      {
        const std::lock_guard lock(etcd_.mutex_);
        etcd_.catch_up();
        work();
      }
      if (travels("the answer to " + what, deadline, nullptr)) return;
    }
    throw swarm::EtcdDown(kExitFailed, "cannot use etcd", "");
  }

  FakeEtcd& etcd_;
  const double call_seconds_;
};

std::unique_ptr<swarm::Etcd> FakeEtcd::client(double call_seconds) {
  return std::make_unique<Client>(*this, call_seconds);
}

}  // namespace covey::testing
