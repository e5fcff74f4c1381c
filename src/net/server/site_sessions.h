// The sites that a job lists: which are connected, and what each is to be told next. Safe in any thread.
#pragma once

#include "net/server/exclusions.h"
#include "net/server/sites.h"

namespace covey::net {

class SiteSessions final : public Sites {
 public:
  // One Join of one site.
  struct Session;

  SiteSessions(const Job& job, const Authority& authority, double heartbeat_seconds);

  const std::string& name(int site) const { return sites_[site].name; }
  int count() const { return static_cast<int>(sites_.size()); }

  // Throws a Refusal if the job does not list the name.
  int index_of(const std::string& name) const;

  // A name has one session. An earlier one of another process keeps its place if it shows that it is alive,
  // and then this throws a Refusal.
  std::shared_ptr<Session> open(int index, uint64_t instance, const std::string& host);

  // Whether that leaves the site absent while the server goes on.
  bool close(Session& session);

  struct News {
    enum class Kind { Nothing, Ping, Task, NoTask };

    Kind kind = Kind::Nothing;
    std::shared_ptr<PendingTask> pending = {};
    std::string last_drop = {};
  };

  // The sites that may have news, and every so often all of them. It waits a moment at most.
  std::vector<int> await_news(const std::stop_token& stop);
  void wake(int site);

  // Throws a Refusal once the session is over.
  News next_news(Session& session);

  // Both throw a Refusal if the site has no such session.
  void hear(int site, uint64_t instance);
  void admit(int site, uint64_t instance, SiteFacts facts);

  // Calls `cancel` if the site's session ends, or it begins another transfer, before the result is dropped.
  // Each takes a thread, so one that `is_long` is refused for the moment if there are many.
  std::shared_ptr<void> begin_transfer(int site, std::function<void()> cancel, bool is_long = false);

  // It is then no longer ready.
  void note_misfit(int site, const std::string& problem);

  // No round waits for it until it is ready again.
  void note_departure(int site, const std::string& reason);

  void note_problem(int site, const std::string& problem) override;
  void note_drop(int site, const std::string& reason) override;
  void check() override;

  // As the pending task's own, and noted for the overview.
  bool deliver(int index, PendingTask& pending, Answer answer);
  void note_failure(int site, PendingTask& pending);

  void post(std::shared_ptr<PendingTask> pending) override;

  void post_to(int site, const std::shared_ptr<PendingTask>& pending) override;

  // The last that was posted, to all or to that site. May be null.
  std::shared_ptr<PendingTask> pending() const;
  std::shared_ptr<PendingTask> pending_of(int site) const;

  // Throws a Refusal if the site has no session.
  bool has_task(int site, const PendingTask& pending) const;

  void end_all();

  Presence presence(int index) const override;
  std::vector<SiteOverview> overview() const;

 private:
  struct Site {
    std::string name;
    std::shared_ptr<Session> session = {};
    std::optional<SiteFacts> facts = {};
    std::weak_ptr<std::function<void()>> transfer = {};
    int last_round = 0;
    std::optional<bool> used_gpu = {};
    std::string problem = {};
    std::string last_drop = {};
    std::string departure = {};
    std::shared_ptr<PendingTask> pending = {};
  };

  Session& session_of(int site, std::optional<uint64_t> instance) const;
  void end_session(Site& site, const std::string& reason);
  std::string exclusion_of(int site) const;
  bool is_due_to(const Session& session) const;
  void wake_under_lock(int site);

  const bool is_private_;
  const double heartbeat_seconds_;
  Exclusions exclusions_;
  std::map<std::string, int> indices_;
  mutable std::mutex mutex_;
  std::condition_variable heard_;
  std::condition_variable_any woken_;
  std::set<int> woken_sites_;
  Stopwatch since_look_;
  int long_transfers_ = 0;
  std::vector<Site> sites_;
  std::shared_ptr<PendingTask> pending_;
  bool is_over_ = false;
};

}  // namespace covey::net
