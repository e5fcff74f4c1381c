// Tells every connected site its orders, from one thread.
#pragma once

#include <list>
#include <thread>

#include "net/server/site_sessions.h"
#include "net/transport/authenticator.h"

namespace covey::net {

class OrderDispatcher {
 public:
  using TaskId = std::function<uint64_t(int site, const Task&)>;

  // `plan` is each site's but for its index. The references must outlive the dispatcher.
  OrderDispatcher(SiteSessions& sessions, Authenticator& authenticator, const Plan& plan, TaskId id_for);
  ~OrderDispatcher();

  // It never waits. Throws a Refusal if the job does not list the caller.
  void join(const std::shared_ptr<OrderStream>& orders, const Caller& caller, uint64_t instance);

  // Sites leave then, which is no loss.
  void note_finished() { is_finished_ = true; }
  bool is_finished() const { return is_finished_; }

 private:
  struct Joined {
    std::shared_ptr<OrderStream> orders;
    Caller caller;
    std::shared_ptr<SiteSessions::Session> session;
  };

  void open(const std::shared_ptr<OrderStream>& orders, const Caller& caller, int site, uint64_t instance);
  void run(const std::stop_token& stop);
  void tell(int site, const Joined& joined);

  // False once the session is over.
  bool attend_to(int site, const Joined& joined);

  SiteSessions& sessions_;
  Authenticator& authenticator_;
  const Plan& plan_;
  const TaskId id_for_;
  std::atomic<bool> is_finished_ = false;
  std::mutex mutex_;
  std::multimap<int, Joined> joined_;  // a site's earlier session stays until it has been ended
  std::list<std::jthread> openings_;   // one may wait to see whether a name's earlier holder is alive
  std::set<std::thread::id> settled_;
  std::jthread thread_;
};

}  // namespace covey::net
