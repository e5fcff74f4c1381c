#include "swarm/membership.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "net/pki/digest.h"
#include "net/transport/back_off.h"
#include "swarm/waiting.h"

namespace covey::swarm {
namespace {

constexpr const char* kAfreshHint =
    "start a new run, under another `name`, with its init set to this run's model.safetensors";

void require_same_run(const View& view, const Application& application, const Ledger& ledger) {
  if (application.round < 0) return;
  if (view.header && view.header->run != application.run) {
    throw bad_input(
        fmt::format("the run folder is another run's than the one that etcd has under {}", ledger.prefix()),
        "to join that run, choose another --out; otherwise check --etcd");
  }
  if (!view.header || view.round() < application.round) {
    throw bad_input(
        fmt::format("the run folder has round {}, and etcd has {} under {}", application.round,
                    view.head ? fmt::format("only round {}", view.round()) : "nothing", ledger.prefix()),
        fmt::format("check --etcd and the job's name; if etcd's data is lost, {}", kAfreshHint));
  }
}

}  // namespace

RunHeader require_admissible(const View& view, const Application& application, const Ledger& ledger) {
  require_same_run(view, application, ledger);
  const JobTerms digests = application.terms.digests();
  if (!view.header) {
    return {net::in_hex(net::secret_bytes(8)), application.member.name, digests};
  }
  RunHeader header = *view.header;
  const auto [keys, are_all_in_data] = differences(application.terms, header.digests);
  if (keys.empty()) {
    header.digests.open.insert(digests.open.begin(), digests.open.end());
    return header;
  }
  std::vector<std::string> others;
  for (const auto& [name, member] : view.members) {
    if (member.folder != application.member.folder) others.push_back(name);
  }
  const bool may_change = application.changes_job && application.has_checkpoint;
  if (others.empty() && (!view.head || may_change)) return {header.run, application.member.name, digests};
  if (are_all_in_data) {
    throw bad_input(
        "this peer's data differs from the others' in " + first_few(keys),
        "make it the same; to have columns read by name, list them under the job's data.features");
  }
  throw bad_input(
      fmt::format("the job differs from the swarm's, which {} began, in {}", in_quotes(header.author),
                  first_few(keys)),
      !application.changes_job
          ? "use the same job; or for a new run, give it another `name`; or to change this run's, stop every "
            "peer and start one with --change-job"
      : others.empty() ? "use --change-job at a peer whose run folder has a sound checkpoint"
                       : "for --change-job, first stop " + first_few(others));
}

Membership::Membership(const Ledger& ledger, Application application)
    : ledger_(ledger),
      name_(application.member.name),
      lease_seconds_(application.lease_seconds),
      application_(std::move(application)) {
  enter(true);
  const View view = ledger_.read();
  first_revision_ = view.member(name_) != nullptr ? view.member(name_)->revision : view.revision;
  take(view);
  threads_.emplace_back([this](const std::stop_token& stop) { keep_lease(stop); });
  threads_.emplace_back([this](const std::stop_token& stop) { keep_view(stop); });
}

Membership::~Membership() {
  threads_.clear();
  try {
    if (!is_etcd_down_) ledger_.etcd().revoke_lease(own().lease);
  } catch (const std::exception&) {
    // It runs out by itself.
  }
}

void Membership::enter(bool is_first_time) {
  std::unique_lock lock(mutex_);
  Application application = application_;
  lock.unlock();
  Member& member = application.member;
  member.lease = 0;
  for (const Stopwatch watch;; throw_if_stopped()) {
    const View view = ledger_.read();
    const RunHeader header = require_admissible(view, application, ledger_);
    const Member* twin = view.member(name_);
    if (twin != nullptr && twin->lease == member.lease) {
      if (is_first_time) run_ = header.run;
      break;
    }
    if (twin == nullptr) {
      member.lease = ledger_.etcd().grant_lease(lease_seconds_);
      const bool replaces_job =
          view.header && !differences(application.terms, view.header->digests).keys.empty();
      ledger_.enter(view, member, header, replaces_job);
    } else if (twin->folder == member.folder) {
      // This process holds that folder's lock, so the one that made the entry has gone.
      ledger_.etcd().revoke_lease(twin->lease);
    } else if (watch.seconds() < lease_seconds_ + 2) {
      rest({}, 0.2);
    } else {
      throw bad_input(fmt::format("the peer {} is already in the swarm, at {}", in_quotes(name_),
                                  printable(twin->address)),
                      "stop that one, or give each peer its own --identity");
    }
  }
  lock.lock();
  application_.member.lease = member.lease;
  application_.changes_job = false;
}

Member Membership::own() const {
  const std::lock_guard lock(mutex_);
  return application_.member;
}

void Membership::fail(const std::exception& error) {
  const std::lock_guard lock(mutex_);
  if (!fatal_) fatal_ = as_error(error);
  changed_.notify_all();
}

bool Membership::is_ledger_still() {
  const std::lock_guard lock(mutex_);
  if (since_moved_.seconds() < lease_seconds_) return false;
  since_moved_.restart();
  return true;
}

void Membership::keep_lease(const std::stop_token& stop) {
  net::BackOff complaints;
  while (rest(stop, lease_seconds_ / 8)) {
    try {
      if (!ledger_.etcd().renew_lease(own().lease)) {
        log::warning("this peer was silent for longer than its --lease, so it joins again");
        enter(false);
      }
      // An etcd that takes no writes still renews leases, and then only the leader would know why nothing
      // moves.
      if (is_etcd_down_ || is_ledger_still()) ledger_.check_writable();
      if (is_etcd_down_.exchange(false)) log::note("etcd answers again");
      complaints = net::BackOff();
    } catch (const EtcdDown& down) {
      is_etcd_down_ = true;
      complaints.complain(failure(std::string(down.what()) + ", so this peer waits", down.hint()));
    } catch (const std::exception& error) {
      return fail(error);
    }
  }
}

void Membership::take(const View& view) {
  const std::lock_guard lock(mutex_);
  if (!view.header || view.header->run != run_ || (view_ && view.round() < view_->round())) {
    throw failure(fmt::format("etcd has lost this run, or its latest rounds, under {}", ledger_.prefix()),
                  kAfreshHint);
  }
  if (!view_ || view.round() > view_->round()) since_moved_.restart();
  view_ = std::make_shared<const View>(view);
  for (const auto& [name, member] : view.members) seen_.insert(name);
  if (view.halt_revision > first_revision_ && !fatal_) fatal_ = view.halt;
  changed_.notify_all();
}

void Membership::keep_view(const std::stop_token& stop) {
  do {
    try {
      const View view = ledger_.read();
      take(view);
      ledger_.follow(view, stop, [&](const View& next) { take(next); });
    } catch (const EtcdDown&) {
      // The lease's thread says so.
    } catch (const std::exception& error) {
      return fail(error);
    }
  } while (rest(stop, 0.1));
}

std::shared_ptr<const View> Membership::view() const {
  return view_after(-1, 0);
}

std::shared_ptr<const View> Membership::view_after(int64_t revision, double most_seconds) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, span_of(most_seconds), [&] { return fatal_ || view_->revision > revision; });
  if (fatal_) throw Error(*fatal_);
  return view_;
}

bool Membership::may_be_starting(const std::string& peer) const {
  const std::lock_guard lock(mutex_);
  return !seen_.contains(peer) && (view_->head_revision < first_revision_ || view_->round() == 0);
}

void Membership::declare_done() {
  std::unique_lock lock(mutex_);
  application_.member.is_done = true;
  lock.unlock();
  ledger_.update(own());
}

}  // namespace covey::swarm
