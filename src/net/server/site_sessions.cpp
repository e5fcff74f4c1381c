#include "net/server/site_sessions.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "net/refusal.h"

namespace covey::net {
namespace {

// How soon a closed connection, a revocation or a silence is noticed.
constexpr std::chrono::milliseconds kLookInterval(500);

constexpr std::chrono::seconds kTimeToProveLife(5);

// Enough to fill a long, fast link.
constexpr int kMostLongTransfers = 128;

}  // namespace

struct SiteSessions::Session {
  int site = 0;
  uint64_t instance = 0;
  std::string host;
  bool is_ready = false;
  bool needs_ping = false;
  int64_t heartbeats = 0;
  Stopwatch since_heard = {};
  std::string end_reason = {};
  std::weak_ptr<PendingTask> told_of = {};
  bool may_be_working = true;  // on a task that it must be told to give up
};

SiteSessions::SiteSessions(const Job& job, const Authority& authority, double heartbeat_seconds)
    : is_private_(job.privacy.has_value()),
      heartbeat_seconds_(heartbeat_seconds),
      exclusions_(job, authority) {
  for (int site = 0; site < job.clients.count; ++site) {
    sites_.push_back({job.clients.name(site)});
    indices_[sites_.back().name] = site;
  }
}

int SiteSessions::index_of(const std::string& name) const {
  if (indices_.contains(name)) return indices_.at(name);
  throw Refusal(Code::NOT_FOUND, fmt::format("the job does not list the site {}", in_quotes(name)),
                "have that name added under `clients` in the server's job");
}

void SiteSessions::end_session(Site& site, const std::string& reason) {
  if (!site.session) return;
  site.session->end_reason = reason;
  wake_under_lock(site.session->site);
  site.session.reset();
  if (const auto cancel = site.transfer.lock(); cancel && *cancel) (*cancel)();
  heard_.notify_all();
}

std::shared_ptr<SiteSessions::Session> SiteSessions::open(int index, uint64_t instance,
                                                          const std::string& host) {
  std::unique_lock lock(mutex_);
  Site& site = sites_[index];
  // After a power cut, the earlier connection looks open for a while yet.
  if (const std::shared_ptr<Session> earlier = site.session; earlier && earlier->instance != instance) {
    const auto has_gone = [&] { return site.session != earlier; };
    const auto answers = [&] {
      const int64_t heartbeats = earlier->heartbeats;
      earlier->needs_ping = true;
      wake_under_lock(index);
      return heard_.wait_for(lock, kTimeToProveLife,
                             [&] { return has_gone() || earlier->heartbeats > heartbeats; });
    };
    // One answer may be the last words of a process that was killed while its link was down.
    const bool is_alive = answers() && !heard_.wait_for(lock, 2 * kLookInterval, has_gone) && answers();
    if (site.session && (has_gone() || is_alive)) {
      throw Refusal(
          Code::ALREADY_EXISTS,
          fmt::format("the site {} is already connected, from {}", in_quotes(site.name), site.session->host),
          "stop the other one; if it is not yours, have the name revoked");
    }
  }
  if (is_over_) throw Refusal(Code::UNAVAILABLE, "the server is stopping");
  end_session(site, "it connected again");
  site.session.reset(new Session{index, instance, host});
  return site.session;
}

bool SiteSessions::close(Session& session) {
  const std::lock_guard lock(mutex_);
  if (session.end_reason.empty()) end_session(sites_[session.site], "it left");
  return !sites_[session.site].session && !is_over_;
}

bool SiteSessions::is_due_to(const Session& session) const {
  const std::shared_ptr<PendingTask>& pending = sites_[session.site].pending;
  return pending && pending->awaits(session.site) &&
         (session.is_ready || pending->task().kind == Task::Kind::Finish);
}

void SiteSessions::wake_under_lock(int site) {
  woken_sites_.insert(site);
  woken_.notify_all();
}

void SiteSessions::wake(int site) {
  const std::lock_guard lock(mutex_);
  wake_under_lock(site);
}

std::vector<int> SiteSessions::await_news(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto is_look_due = [&] {
    return std::chrono::duration<double>(since_look_.seconds()) >= kLookInterval;
  };
  woken_.wait_for(lock, stop, kLookInterval / 4, [&] { return !woken_sites_.empty() || is_look_due(); });
  if (is_look_due()) {
    since_look_.restart();
    for (int site = 0; site < count(); ++site) woken_sites_.insert(woken_sites_.end(), site);
  }
  const std::set<int> woken = std::exchange(woken_sites_, {});
  return {woken.begin(), woken.end()};
}

SiteSessions::News SiteSessions::next_news(Session& session) {
  using Kind = News::Kind;
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<PendingTask>& pending = sites_[session.site].pending;
  const auto next_kind = [&] {
    if (session.needs_ping) return Kind::Ping;
    if (is_due_to(session)) return session.told_of.lock() == pending ? Kind::Nothing : Kind::Task;
    return session.is_ready && session.may_be_working ? Kind::NoTask : Kind::Nothing;
  };
  if (session.end_reason.empty() && session.since_heard.seconds() > kSilentHeartbeats * heartbeat_seconds_) {
    end_session(sites_[session.site], "it was silent for " + format_duration(session.since_heard.seconds()));
  }
  if (!session.end_reason.empty()) throw Refusal(Code::UNAVAILABLE, session.end_reason);
  const Kind kind = next_kind();
  session.needs_ping = false;
  if (kind == Kind::Task || kind == Kind::NoTask) {
    session.told_of = pending;
    session.may_be_working = kind == Kind::Task;
  }
  return {kind, pending, kind == Kind::Task ? std::exchange(sites_[session.site].last_drop, "") : ""};
}

SiteSessions::Session& SiteSessions::session_of(int site, std::optional<uint64_t> instance) const {
  Session* session = sites_[site].session.get();
  if (session == nullptr || (instance && session->instance != instance)) {
    throw Refusal(Code::UNAVAILABLE, "the site has not joined");
  }
  return *session;
}

void SiteSessions::hear(int site, uint64_t instance) {
  const std::lock_guard lock(mutex_);
  Session& session = session_of(site, instance);
  session.since_heard.restart();
  ++session.heartbeats;
  heard_.notify_all();
}

void SiteSessions::admit(int site, uint64_t instance, SiteFacts facts) {
  const std::lock_guard lock(mutex_);
  Session& session = session_of(site, instance);
  sites_[site].facts = SiteFacts{std::move(facts.devices), facts.evaluates, {}, facts.knows_later_tasks};
  sites_[site].problem.clear();
  sites_[site].departure.clear();
  session.is_ready = true;
  wake_under_lock(site);
}

std::shared_ptr<void> SiteSessions::begin_transfer(int site, std::function<void()> cancel, bool is_long) {
  const std::lock_guard lock(mutex_);
  session_of(site, std::nullopt);
  if (const auto earlier = sites_[site].transfer.lock(); earlier && *earlier) (*earlier)();
  if (is_long && long_transfers_ >= kMostLongTransfers)
    throw Refusal(Code::UNAVAILABLE, "the server is busy");
  long_transfers_ += is_long ? 1 : 0;
  auto current = std::make_shared<std::function<void()>>(std::move(cancel));
  sites_[site].transfer = current;
  // Under the lock, so that it is never called once its call has ended.
  return {nullptr, [this, current, is_long](void* /*nothing*/) {
            const std::lock_guard held(mutex_);
            *current = nullptr;
            long_transfers_ -= is_long ? 1 : 0;
          }};
}

void SiteSessions::note_misfit(int site, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  sites_[site].problem = problem;
  if (sites_[site].session) sites_[site].session->is_ready = false;
}

void SiteSessions::note_departure(int site, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(sites_[site].departure, "has left, since " + reason).empty())
    log::warning(fmt::format("the site {} {}", in_quotes(name(site)), sites_[site].departure));
}

void SiteSessions::note_problem(int site, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  sites_[site].problem = problem;
}

void SiteSessions::note_drop(int site, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  sites_[site].last_drop = reason;
}

bool SiteSessions::deliver(int index, PendingTask& pending, Answer answer) {
  const std::lock_guard lock(mutex_);
  const ClientReport report = answer.report;
  if (!pending.deliver(index, std::move(answer))) return false;
  Site& site = sites_[index];
  if (site.session) site.session->may_be_working = false;
  if (pending.task().kind != Task::Kind::Train || is_private_) return true;
  site.last_round = pending.task().round;
  site.problem = report.fault;
  if (report.placement) site.used_gpu = report.placement->used_gpu;
  return true;
}

void SiteSessions::note_failure(int site, PendingTask& pending) {
  const std::string problem = fmt::format("failed at {}; its own log says why", pending.task().describe());
  if (!pending.has_failed(site)) {
    log::warning(fmt::format("{} {}", is_private_ ? "a site" : "the site " + in_quotes(name(site)), problem));
  }
  pending.note_failure(site);
  if (!is_private_) note_problem(site, problem);
}

void SiteSessions::post(std::shared_ptr<PendingTask> pending) {
  const std::lock_guard lock(mutex_);
  pending_ = std::move(pending);
  for (Site& site : sites_) {
    site.pending = pending_;
    if (site.session && (site.session->may_be_working || is_due_to(*site.session)))
      wake_under_lock(site.session->site);
  }
}

void SiteSessions::post_to(int site, const std::shared_ptr<PendingTask>& pending) {
  const std::lock_guard lock(mutex_);
  sites_[site].pending = pending_ = pending;
  wake_under_lock(site);
}

std::shared_ptr<PendingTask> SiteSessions::pending_of(int site) const {
  const std::lock_guard lock(mutex_);
  return sites_[site].pending;
}

std::shared_ptr<PendingTask> SiteSessions::pending() const {
  const std::lock_guard lock(mutex_);
  return pending_;
}

bool SiteSessions::has_task(int site, const PendingTask& pending) const {
  const std::lock_guard lock(mutex_);
  return is_due_to(session_of(site, std::nullopt)) && sites_[site].pending.get() == &pending;
}

void SiteSessions::end_all() {
  const std::lock_guard lock(mutex_);
  is_over_ = true;
  for (Site& site : sites_) end_session(site, "the server is stopping");
}

void SiteSessions::check() {
  throw_if_stopped();
  exclusions_.refresh([this](int site) { return presence(site).is_connected; });
}

std::string SiteSessions::exclusion_of(int site) const {
  if (!sites_[site].departure.empty()) return sites_[site].departure;
  return sites_[site].session ? "" : exclusions_.reason(site);
}

SiteSessions::Presence SiteSessions::presence(int index) const {
  const std::lock_guard lock(mutex_);
  const Site& site = sites_[index];
  const std::string exclusion = exclusion_of(index);
  return {site.session != nullptr,
          site.session && site.session->is_ready,
          site.facts ? std::optional(site.facts->evaluates) : std::nullopt,
          exclusion.empty() ? site.problem : exclusion,
          !exclusion.empty(),
          !site.facts || site.facts->knows_later_tasks};
}

std::vector<SiteOverview> SiteSessions::overview() const {
  const std::lock_guard lock(mutex_);
  std::vector<SiteOverview> result;
  result.reserve(sites_.size());
  for (const Site& site : sites_) {
    // Under privacy, who is drawn is secret.
    const char* state = !site.session              ? "absent"
                        : !site.session->is_ready  ? "preparing"
                        : is_private_              ? "ready"
                        : is_due_to(*site.session) ? "working"
                                                   : "idle";
    const std::string exclusion = exclusion_of(indices_.at(site.name));
    result.push_back({site.name, state, site.last_round,
                      site.facts ? site.facts->devices : std::vector<DeviceUsage>(), site.used_gpu,
                      exclusion.empty() ? site.problem : exclusion});
  }
  return result;
}

}  // namespace covey::net
