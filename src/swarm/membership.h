// A peer's place in the swarm: threads of its own keep its lease, and its view of the ledger.
#pragma once

#include <condition_variable>
#include <thread>

#include "base/clock.h"
#include "swarm/ledger.h"

namespace covey::swarm {

struct Application {
  Member member;
  JobTerms terms;
  std::string run;           // the one that its folder holds, if any
  int round = -1;            // the last there
  bool changes_job = false;  // asked for by the user
  double lease_seconds = 0;
  bool has_checkpoint = false;  // against which a change has been checked
};

// Throws bad input if the folder is another run's, or the job differs. Returns the header to go on under.
RunHeader require_admissible(const View& view, const Application& application, const Ledger& ledger);

class Membership {
 public:
  // Joins. Throws bad input if the peer is refused, and EtcdDown.
  Membership(const Ledger& ledger, Application application);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  const std::string& run() const { return run_; }
  const std::string& name() const { return name_; }
  double lease_seconds() const { return lease_seconds_; }
  Member own() const;

  // These throw if the peer cannot go on, or a leader has halted the run.
  std::shared_ptr<const View> view() const;
  std::shared_ptr<const View> view_after(int64_t revision, double most_seconds) const;

  // Whether this process has never seen that peer, nor a round committed.
  bool may_be_starting(const std::string& peer) const;

  // While it is, the view may be stale.
  bool is_etcd_down() const { return is_etcd_down_; }

  void declare_done();

 private:
  void enter(bool is_first_time);
  // True once for each lease's length with no round committed.
  bool is_ledger_still();
  void keep_lease(const std::stop_token& stop);
  void keep_view(const std::stop_token& stop);
  void take(const View& view);
  void fail(const std::exception& error);

  const Ledger& ledger_;
  const std::string name_;
  const double lease_seconds_;
  std::string run_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Application application_;
  int64_t first_revision_ = 0;
  std::shared_ptr<const View> view_;
  Stopwatch since_moved_;
  std::set<std::string> seen_;
  std::optional<Error> fatal_;
  std::atomic<bool> is_etcd_down_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace covey::swarm
