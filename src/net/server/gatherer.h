// Puts one task at a time to the sites, and waits for their answers by the job's rules.
#pragma once

#include "net/server/sites.h"

namespace covey::net {

struct NoQuorum : Error {
  using Error::Error;
};

class Gatherer {
 public:
  // The references must outlive it.
  Gatherer(const Job& job, Sites& sites) : job_(job), sites_(sites) {}

  void post(const std::shared_ptr<PendingTask>& pending);
  void post_to(int site, const std::shared_ptr<PendingTask>& pending);

  // Hands on each site's answer in the sites' order, with a fault in place of one that does not come. Throws
  // if the task needs a quorum, and has none.
  void gather(PendingTask& pending, const std::vector<int>& sites, const std::function<void(Answer&)>& take);

  // Says now and then who is being waited for.
  void tell_of_waiting(const Task& task, double seconds, const std::function<std::vector<int>()>& sites);

  void tell_of_drop(const Task& task, const ClientReport& report);
  NoQuorum no_quorum(const Task& task, int answers, int needed, const std::vector<int>& missing) const;
  std::string describe(const std::vector<int>& sites) const;

  Sites& sites() const { return sites_; }

 private:
  void withdraw_shut_out(PendingTask& pending) const;
  void note_absences(PendingTask& pending);

  static constexpr double kFirstNoteSeconds = 15;

  const Job& job_;
  Sites& sites_;
  double next_note_at_ = kFirstNoteSeconds;
  std::set<int> gone_;  // each was not ready when a task closed, and has not been since
};

}  // namespace covey::net
