#include "swarm/peer_dispatcher.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/server.h"
#include "net/refusal.h"
#include "swarm/waiting.h"

namespace covey::swarm {
namespace {

int quorum_of(const Job& job) {
  return Quorum(job.round, cohort_size(job, job.clients.count)).needed();
}

}  // namespace

int holders_needed(const Job& job) {
  return job.clients.count - quorum_of(job) + 1;
}

int peers_needed(const Job& job) {
  return std::max(quorum_of(job), holders_needed(job));
}

PeerDispatcher::PeerDispatcher(PeerContext& context, int64_t term, std::stop_token stop)
    : context_(context), term_(term), stop_(std::move(stop)) {}

PeerDispatcher::~PeerDispatcher() {
  recall();
  context_.led_task.set(nullptr);
}

void PeerDispatcher::recall() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void PeerDispatcher::keep_trying(int site, const Attempt& attempt, const std::stop_token& stop) {
  const std::string name = context_.job.clients.name(site);
  net::BackOff back_off(0.005, 1);
  for (double seconds = 0; rest(stop, seconds);) {
    try {
      const std::shared_ptr<const View> view = context_.membership.view();
      const Member* peer = view->member(name);
      seconds = peer != nullptr ? back_off.next_seconds() : 0.05;
      if (peer != nullptr && attempt(site, *peer, stop)) return;
    } catch (const net::Refusal& refusal) {
      if (!stop.stop_requested() && refusal.code() != net::Code::ABORTED) note_problem(site, refusal.what());
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      fatal_ = std::current_exception();
      return;
    }
  }
}

void PeerDispatcher::dispatch(const std::vector<int>& sites, const Attempt& attempt) {
  recall();
  for (const int site : sites) {
    threads_.emplace_back([=, this](const std::stop_token& stop) { keep_trying(site, attempt, stop); });
  }
}

std::optional<net::Answer> PeerDispatcher::perform_here(const net::PendingTask& pending, int site,
                                                        const std::stop_token& stop) {
  // The work may outlast the pending task.
  const auto model = std::make_shared<Descriptor>(
      pending.model().descriptor >= 0 ? duplicate(pending.model().descriptor) : Descriptor());
  const std::shared_ptr<TaskQueue::Work> work = context_.task_queue.ask(
      pending.task_for(site), [model, tensors = pending.model().tensors](const Descriptor& file) {
        return copy_packed({model->get(), tensors}, file.get());
      });
  while (!stop.stop_requested()) {
    TaskQueue::Outcome outcome = context_.task_queue.wait(*work, 1, stop);
    if (!outcome.is_pending) return std::move(outcome.answer);
  }
  throw net::Refusal(net::Code::ABORTED, "the round has closed");
}

bool PeerDispatcher::carry(net::PendingTask& pending, int site, const Member& peer,
                           const std::stop_token& stop) {
  std::optional<net::Answer> answer = peer.name == context_.membership.name()
                                          ? perform_here(pending, site, stop)
                                          : context_.links.perform(peer, pending, site, stop);
  if (!answer) {
    pending.note_failure(site);
    note_problem(site, fmt::format("failed at {}; its own log says why", pending.task().describe()));
    return false;
  }
  const bool has_finished = answer->has_finished;
  const std::lock_guard lock(mutex_);
  problems_.erase(site);
  if (pending.deliver(site, std::move(*answer)) && has_finished) finished_.insert(site);
  return true;
}

void PeerDispatcher::post(std::shared_ptr<net::PendingTask> pending) {
  pending_ = pending;
  context_.led_task.set(pending);
  dispatch(pending ? pending->awaited() : std::vector<int>(),
           [this, pending](int site, const Member& peer, const std::stop_token& stop) {
             return carry(*pending, site, peer, stop);
           });
}

net::Sites::Presence PeerDispatcher::presence(int site) const {
  const std::shared_ptr<const View> view = context_.membership.view();
  const Member* peer = view->member(context_.job.clients.name(site));
  if (peer == nullptr) return {};
  const std::string fault = context_.links.fault_of(*peer);
  const std::lock_guard lock(mutex_);
  return {fault.empty(), fault.empty(), peer->evaluates,
          problems_.contains(site) ? problems_.at(site) : fault};
}

void PeerDispatcher::note_problem(int site, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  problems_[site] = problem;
}

// Why it cannot be counted on. Empty if it can.
std::string PeerDispatcher::fault_of(int site, const View& view) const {
  const Member* peer = view.member(context_.job.clients.name(site));
  if (peer == nullptr) return "not in the swarm";
  if (const std::lock_guard lock(mutex_); storing_faults_.contains(site)) return storing_faults_.at(site);
  return context_.links.fault_of(*peer);
}

void PeerDispatcher::tell_of_waiting_for(int site) {
  if (!announced_.insert(site).second) return;
  log::note(fmt::format("waiting up to {} (round.grace) for {} to join",
                        format_duration(context_.job.round.grace),
                        in_quotes(context_.job.clients.name(site))));
}

void PeerDispatcher::await_first_listed() {
  const std::string first = context_.job.clients.name(0);
  for (const Stopwatch watch;
       context_.membership.may_be_starting(first) && watch.seconds() < context_.job.round.grace; check()) {
    tell_of_waiting_for(0);
    rest(stop_, 0.02);
  }
}

void PeerDispatcher::check() {
  throw_if_stopped();
  if (const std::lock_guard lock(mutex_); fatal_) std::rethrow_exception(fatal_);
  const std::shared_ptr<const View> view = context_.membership.view();
  if (view->term != term_ || stop_.stop_requested()) throw StepDown("it has lost the lead");
  const ClientList& peers = context_.job.clients;
  const std::vector<int> awaited = pending_ ? pending_->awaited() : std::vector<int>();
  std::vector<std::string> missing;
  for (int site = 0; site < peers.count; ++site) {
    const Member* peer = view->member(peers.name(site));
    const std::string fault = fault_of(site, *view);
    if (!fault.empty()) missing.push_back(fmt::format("{} ({})", peers.name(site), fault));
    if (!std::ranges::binary_search(awaited, site)) continue;
    // Peers that are started by hand come one by one, and all should count from the first round.
    const bool may_come = peer == nullptr && pending_->task().kind == net::Task::Kind::Train &&
                          context_.membership.may_be_starting(peers.name(site)) &&
                          pending_->seconds() <= pending_->quorum().grace_limit();
    pending_->set_absent(site, !fault.empty() && !may_come);
    if (may_come && pending_->quorum().is_met()) tell_of_waiting_for(site);
  }
  const int reached = peers.count - static_cast<int>(missing.size());
  if (reached >= peers_needed(context_.job)) return since_enough_.restart();
  if (since_enough_.seconds() < context_.membership.lease_seconds() / 4) return;
  throw StepDown(fmt::format("it reaches {} of the {} needed, and not {}", reached,
                             format_count(peers_needed(context_.job), "peer"), first_few(missing)));
}

void PeerDispatcher::replicate(const Offer& offer) {
  post(nullptr);
  const Job& job = context_.job;
  std::vector<int> others;
  for (int site = 0; site < job.clients.count; ++site) {
    if (job.clients.name(site) != context_.membership.name()) others.push_back(site);
  }
  dispatch(others, [this, offer](int site, const Member& peer, const std::stop_token& stop) {
    try {
      context_.links.have_stored(peer, offer, stop);
    } catch (const net::Refusal& refusal) {
      // It may answer this peer well, and yet be unable to dial it.
      const std::lock_guard lock(mutex_);
      if (refusal.code() != net::Code::ABORTED) storing_faults_[site] = refusal.what();
      throw;
    }
    const std::lock_guard lock(mutex_);
    storing_faults_.erase(site);
    holders_.insert(site);
    stored_.notify_all();
    return true;
  });
  for (const Stopwatch watch; watch.seconds() < job.round.deadline; check()) {
    std::unique_lock lock(mutex_);
    if (stored_.wait_for(lock, span_of(0.02),
                         [&] { return std::ssize(holders_) + 1 >= holders_needed(job); }))
      return;
  }
  throw StepDown(fmt::format("fewer than {} stored it within round.deadline",
                             format_count(holders_needed(job), "peer")));
}

bool PeerDispatcher::have_all_finished() const {
  const std::shared_ptr<const View> view = context_.membership.view();
  std::unique_lock lock(mutex_);
  const std::set<int> finished = finished_;
  lock.unlock();
  for (int site = 0; site < context_.job.clients.count; ++site) {
    if (!finished.contains(site) && fault_of(site, *view).empty()) return false;
  }
  return !finished.empty();
}

}  // namespace covey::swarm
