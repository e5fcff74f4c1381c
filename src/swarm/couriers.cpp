#include "swarm/couriers.h"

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

Couriers::Couriers(Commons& commons, int64_t term, std::stop_token stop)
    : commons_(commons), term_(term), stop_(std::move(stop)) {}

Couriers::~Couriers() {
  recall();
  commons_.errand.store(nullptr);
}

void Couriers::recall() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void Couriers::keep_trying(int site, const Attempt& attempt, const std::stop_token& stop) {
  const std::string name = commons_.job.clients.name(site);
  net::BackOff back_off(0.005, 1);
  for (double seconds = 0; rest(stop, seconds);) {
    try {
      const std::shared_ptr<const View> view = commons_.membership.view();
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

void Couriers::dispatch(const std::vector<int>& sites, const Attempt& attempt) {
  recall();
  for (const int site : sites) {
    threads_.emplace_back([=, this](const std::stop_token& stop) { keep_trying(site, attempt, stop); });
  }
}

std::optional<net::Answer> Couriers::perform_here(const net::Errand& errand, int site,
                                                  const std::stop_token& stop) {
  // The task may outlast the errand.
  const auto model = std::make_shared<Descriptor>(
      errand.model().descriptor >= 0 ? duplicate(errand.model().descriptor) : Descriptor());
  const std::shared_ptr<Workbench::Work> work = commons_.workbench.ask(
      errand.task_for(site), [model, tensors = errand.model().tensors](const Descriptor& file) {
        return copy_packed({model->get(), tensors}, file.get());
      });
  while (!stop.stop_requested()) {
    Workbench::Outcome outcome = commons_.workbench.wait(*work, 1, stop);
    if (!outcome.is_pending) return std::move(outcome.answer);
  }
  throw net::Refusal(net::Code::ABORTED, "the round has closed");
}

bool Couriers::carry(net::Errand& errand, int site, const Member& peer, const std::stop_token& stop) {
  std::optional<net::Answer> answer = peer.name == commons_.membership.name()
                                          ? perform_here(errand, site, stop)
                                          : commons_.links.perform(peer, errand, site, stop);
  if (!answer) {
    errand.note_failure(site);
    note_problem(site, fmt::format("failed at {}; its own log says why", errand.task().describe()));
    return false;
  }
  const bool has_finished = answer->has_finished;
  const std::lock_guard lock(mutex_);
  problems_.erase(site);
  if (errand.deliver(site, std::move(*answer)) && has_finished) finished_.insert(site);
  return true;
}

void Couriers::post(std::shared_ptr<net::Errand> errand) {
  errand_ = errand;
  commons_.errand.store(errand);
  dispatch(errand ? errand->awaited() : std::vector<int>(),
           [this, errand](int site, const Member& peer, const std::stop_token& stop) {
             return carry(*errand, site, peer, stop);
           });
}

net::Sites::Presence Couriers::presence(int site) const {
  const std::shared_ptr<const View> view = commons_.membership.view();
  const Member* peer = view->member(commons_.job.clients.name(site));
  if (peer == nullptr) return {};
  const std::string fault = commons_.links.fault_of(*peer);
  const std::lock_guard lock(mutex_);
  return {fault.empty(), fault.empty(), peer->evaluates,
          problems_.contains(site) ? problems_.at(site) : fault};
}

void Couriers::note_problem(int site, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  problems_[site] = problem;
}

// Why it cannot be counted on. Empty if it can.
std::string Couriers::fault_of(int site, const View& view) const {
  const Member* peer = view.member(commons_.job.clients.name(site));
  if (peer == nullptr) return "not in the swarm";
  if (const std::lock_guard lock(mutex_); storing_faults_.contains(site)) return storing_faults_.at(site);
  return commons_.links.fault_of(*peer);
}

void Couriers::tell_of_waiting_for(int site) {
  if (!announced_.insert(site).second) return;
  log::note(fmt::format("waiting up to {} (round.grace) for {} to join",
                        format_duration(commons_.job.round.grace),
                        in_quotes(commons_.job.clients.name(site))));
}

void Couriers::await_first_listed() {
  const std::string first = commons_.job.clients.name(0);
  for (const Stopwatch watch;
       commons_.membership.may_be_starting(first) && watch.seconds() < commons_.job.round.grace; check()) {
    tell_of_waiting_for(0);
    rest(stop_, 0.02);
  }
}

void Couriers::check() {
  throw_if_stopped();
  if (const std::lock_guard lock(mutex_); fatal_) std::rethrow_exception(fatal_);
  const std::shared_ptr<const View> view = commons_.membership.view();
  if (view->term != term_ || stop_.stop_requested()) throw StepDown("it has lost the lead");
  const ClientList& peers = commons_.job.clients;
  const std::vector<int> awaited = errand_ ? errand_->awaited() : std::vector<int>();
  std::vector<std::string> missing;
  for (int site = 0; site < peers.count; ++site) {
    const Member* peer = view->member(peers.name(site));
    const std::string fault = fault_of(site, *view);
    if (!fault.empty()) missing.push_back(fmt::format("{} ({})", peers.name(site), fault));
    if (!std::ranges::binary_search(awaited, site)) continue;
    // Peers that are started by hand come one by one, and all should count from the first round.
    const bool may_come = peer == nullptr && errand_->task().kind == net::Task::Kind::Train &&
                          commons_.membership.may_be_starting(peers.name(site)) &&
                          errand_->seconds() <= errand_->quorum().grace_limit();
    errand_->set_absent(site, !fault.empty() && !may_come);
    if (may_come && errand_->quorum().is_met()) tell_of_waiting_for(site);
  }
  const int reached = peers.count - static_cast<int>(missing.size());
  if (reached >= peers_needed(commons_.job)) return since_enough_.restart();
  if (since_enough_.seconds() < commons_.membership.lease_seconds() / 4) return;
  throw StepDown(fmt::format("it reaches {} of the {} needed, and not {}", reached,
                             format_count(peers_needed(commons_.job), "peer"), first_few(missing)));
}

void Couriers::replicate(const Offer& offer) {
  post(nullptr);
  const Job& job = commons_.job;
  std::vector<int> others;
  for (int site = 0; site < job.clients.count; ++site) {
    if (job.clients.name(site) != commons_.membership.name()) others.push_back(site);
  }
  dispatch(others, [this, offer](int site, const Member& peer, const std::stop_token& stop) {
    try {
      commons_.links.have_stored(peer, offer, stop);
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

bool Couriers::have_all_finished() const {
  const std::shared_ptr<const View> view = commons_.membership.view();
  std::unique_lock lock(mutex_);
  const std::set<int> finished = finished_;
  lock.unlock();
  for (int site = 0; site < commons_.job.clients.count; ++site) {
    if (!finished.contains(site) && fault_of(site, *view).empty()) return false;
  }
  return !finished.empty();
}

}  // namespace covey::swarm
