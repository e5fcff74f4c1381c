// The peers as one term's leader sees them. A thread for each takes it a task, and tries until it is done.
#pragma once

#include "net/server/sites.h"
#include "swarm/peer_endpoint.h"

namespace covey::swarm {

// The term cannot go on. Another leader, or this one later, runs the round again.
struct StepDown : Error {
  explicit StepDown(const std::string& cause) : Error(kExitFailed, cause, "") {}
};

// How many must store a round before it is committed, for every quorum to include one of them.
int holders_needed(const Job& job);

// For a round to be both trained and stored.
int peers_needed(const Job& job);

class PeerDispatcher final : public net::Sites {
 public:
  PeerDispatcher(PeerContext& context, int64_t term, std::stop_token stop);
  ~PeerDispatcher() override;

  void post(std::shared_ptr<net::PendingTask> pending) override;
  Presence presence(int site) const override;
  void note_problem(int site, const std::string& problem) override;

  // A peer learns of that from the log.
  void note_drop(int /*site*/, const std::string& /*reason*/) override {}

  // Throws StepDown once the lead is lost, or too few peers can be reached.
  void check() override;

  // So that the starting weights do not depend on who was started first.
  void await_first_listed();

  // Returns once enough peers have it on their disks, as this one has.
  void replicate(const Offer& offer);

  // Whether every script that can still be reached has ended its loop.
  bool have_all_finished() const;

 private:
  // `attempt` is true once there is nothing more to do.
  using Attempt = std::function<bool(int site, const Member&, const std::stop_token&)>;

  void dispatch(const std::vector<int>& sites, const Attempt& attempt);
  void keep_trying(int site, const Attempt& attempt, const std::stop_token& stop);
  std::optional<net::Answer> perform_here(const net::PendingTask& pending, int site,
                                          const std::stop_token& stop);
  bool carry(net::PendingTask& pending, int site, const Member& peer, const std::stop_token& stop);
  void recall();
  void tell_of_waiting_for(int site);
  std::string fault_of(int site, const View& view) const;

  PeerContext& context_;
  const int64_t term_;
  const std::stop_token stop_;
  std::shared_ptr<net::PendingTask> pending_;
  Stopwatch since_enough_;
  std::set<int> announced_;
  mutable std::mutex mutex_;
  std::condition_variable stored_;
  std::map<int, std::string> problems_;
  std::set<int> finished_;
  std::set<int> holders_;
  std::map<int, std::string> storing_faults_;
  std::exception_ptr fatal_;
  std::vector<std::jthread> threads_;
};

}  // namespace covey::swarm
