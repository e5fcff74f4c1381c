#include "net/server/order_dispatcher.h"

#include "base/log.h"
#include "base/text.h"
#include "net/transport/wire.h"

namespace covey::net {

OrderDispatcher::OrderDispatcher(SiteSessions& sessions, Authenticator& authenticator, const Plan& plan,
                                 TaskId id_for)
    : sessions_(sessions),
      authenticator_(authenticator),
      plan_(plan),
      id_for_(std::move(id_for)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

OrderDispatcher::~OrderDispatcher() {
  thread_.request_stop();
  sessions_.end_all();
  thread_.join();
  openings_.clear();
}

void OrderDispatcher::open(const std::shared_ptr<OrderStream>& orders, const Caller& caller, int site,
                           uint64_t instance) {
  const Joined joined{orders, caller, sessions_.open(site, instance, orders->host())};
  Plan plan = plan_;
  plan.membership.index = site;
  wire::Order order;
  *order.mutable_plan() = to_wire(plan);
  order.set_time(now());
  const std::lock_guard lock(mutex_);
  orders->send(std::move(order));
  joined_.emplace(site, joined);
  sessions_.wake(site);
}

void OrderDispatcher::join(const std::shared_ptr<OrderStream>& orders, const Caller& caller,
                           uint64_t instance) {
  constexpr size_t kMostOpenings = 256;
  const int site = sessions_.index_of(caller.name);
  const std::lock_guard lock(mutex_);
  openings_.remove_if([&](const std::jthread& thread) { return settled_.erase(thread.get_id()) > 0; });
  if (openings_.size() >= kMostOpenings) throw Refusal(Code::UNAVAILABLE, "the server is busy");
  openings_.emplace_back([=, this] {
    const grpc::Status status = authenticator_.attend(*orders, [&] { open(orders, caller, site, instance); });
    if (!status.ok()) orders->end(status);
    const std::lock_guard held(mutex_);
    settled_.insert(std::this_thread::get_id());
  });
}

void OrderDispatcher::tell(int site, const Joined& joined) {
  using Kind = SiteSessions::News::Kind;
  for (SiteSessions::News news; (news = sessions_.next_news(*joined.session)).kind != Kind::Nothing;) {
    wire::Order order;
    if (news.kind == Kind::NoTask) order.mutable_no_task();
    if (news.kind == Kind::Task) {
      // A site with an earlier Covey would not know the task, and has nothing to add.
      if (news.pending->task().kind == Task::Kind::Statistics &&
          !sessions_.presence(site).knows_later_tasks) {
        sessions_.deliver(site, *news.pending, {});
        continue;
      }
      Task task = news.pending->task_for(site);
      task.id = id_for_(site, task);
      task.last_drop = news.last_drop;
      *order.mutable_task() = to_wire(task);
    }
    joined.orders->send(std::move(order));
  }
}

bool OrderDispatcher::attend_to(int site, const Joined& joined) {
  const grpc::Status status = authenticator_.attend(*joined.orders, [&] {
    try {
      if (joined.orders->is_cancelled()) throw Refusal(Code::UNAVAILABLE, "its connection closed");
      authenticator_.recheck(joined.caller);
      tell(site, joined);
    } catch (const std::exception& error) {
      if (sessions_.close(*joined.session) && !is_finished_)
        log::note(fmt::format("lost the site {}: {}", in_quotes(joined.caller.name), error.what()));
      throw;
    }
  });
  if (!status.ok()) joined.orders->end(status);
  return status.ok();
}

void OrderDispatcher::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    for (const int site : sessions_.await_news(stop)) {
      const std::lock_guard lock(mutex_);
      for (auto entry = joined_.lower_bound(site); entry != joined_.end() && entry->first == site;)
        entry = attend_to(site, entry->second) ? std::next(entry) : joined_.erase(entry);
    }
  }
}

}  // namespace covey::net
