#include "swarm/follower.h"

#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "net/refusal.h"

namespace covey::swarm {
namespace {

constexpr double kLookSeconds = 0.1;

// For each place in the line, so that an election is seldom contested.
constexpr double kTurnSeconds = 0.3;

}  // namespace

Follower::Follower(PeerContext& context, const LeaderInputs& inputs,
                   std::function<void(const Entry&, const SharedState&)> adopted)
    : context_(context), inputs_(inputs), adopted_(std::move(adopted)) {}

void Follower::run(const std::stop_token& stop) {
  for (int64_t seen = -1; !stop.stop_requested(); throw_if_stopped()) {
    const std::shared_ptr<const View> view = context_.membership.view_after(seen, kLookSeconds);
    seen = view->revision;
    try {
      step(*view, stop);
    } catch (const EtcdDown&) {
      // The lease's thread says so.
    }
    if (has_ended_) return;
  }
}

void Follower::explain(const std::string& wait) {
  if (std::exchange(explained_, wait) == wait && since_explained_.seconds() < 600) return;
  since_explained_.restart();
  log::warning(wait);
}

bool Follower::adopt(const Entry& entry) {
  const SharedState before = context_.replica.held();
  if (!context_.replica.adopt(entry)) return false;
  if (const SharedState now = context_.replica.held(); now != before) {
    explained_.clear();
    has_ended_ = entry.ends(context_.job);
    adopted_(entry, now);
  }
  return true;
}

bool Follower::catch_up(const View& view, const std::stop_token& stop) {
  if (!view.head || adopt(*view.head)) return true;
  const Entry& head = *view.head;
  const Offer offer{head.round, head.term, head.state_sha256};
  std::vector<const Member*> sources;
  for (const auto& [name, peer] : view.members) {
    if (name != context_.membership.name()) sources.push_back(&peer);
  }
  std::ranges::stable_sort(sources, {}, [&](const Member* peer) {
    return std::pair(!context_.links.fault_of(*peer).empty(), peer->name != head.leader);
  });
  std::vector<std::string> faults;
  for (const Member* source : sources) {
    try {
      const int round =
          context_.replica.obtain(offer, context_.links.state_from(*source, offer, stop))->offer.round;
      const std::optional<Entry> entry = round == head.round ? head : context_.ledger.entry(round);
      if (entry && adopt(*entry)) return true;
      faults.push_back(source->name + ": its checkpoint does not match the ledger");
    } catch (const net::Refusal& refusal) {
      faults.push_back(fmt::format("{}: {}", source->name, refusal.what()));
    }
  }
  if (since_level_.seconds() < 1 || stop.stop_requested()) return false;
  explain(fmt::format(
      "waiting for a peer that can give this one {}: {}{}",
      head.ends(context_.job) ? "the run's final model" : "the last committed round",
      faults.empty() ? "no other is in the swarm" : first_few(faults),
      faults.empty() ? " (start one that took part; for a new run, give the job another `name`)" : ""));
  return false;
}

void Follower::step(const View& view, const std::stop_token& stop) {
  const bool is_leader = view.term != 0 && view.leader_lease == context_.membership.own().lease;
  const bool is_level = catch_up(view, stop);
  context_.replica.prune(view);
  if (is_level) since_level_.restart();
  if (view.term != 0) since_led_by_any_.restart();
  if (view.term != 0 || std::ssize(view.members) < peers_needed(context_.job)) since_electable_.restart();
  const SharedState held = context_.replica.held();
  if (has_ended_ || (held && held->offer.round > view.round())) return;
  if (!is_level) {
    if (is_leader && since_level_.seconds() > context_.membership.lease_seconds() / 4)
      context_.ledger.resign(view.term);
  } else if (is_leader) {
    take_turn(view, stop);
  } else if (view.term == 0) {
    stand_for_election(view);
  }
}

void Follower::take_turn(const View& view, const std::stop_token& stop) {
  if (view.term == last_term_) {
    // Either its commit is still to show, or etcd was down when it stepped down.
    if (penalty_seconds_ > 0) context_.ledger.resign(view.term);
    return;
  }
  last_term_ = view.term;
  try {
    penalty_seconds_ = context_.membership.lease_seconds() / 4;
    lead(context_, inputs_, view, stop);
    penalty_seconds_ = 0;
  } catch (const StepDown& cause) {
    if (stop.stop_requested()) return;
    explain(fmt::format("this peer led round {} and did not commit it: {}", view.round() + 1, cause.what()));
    since_electable_.restart();
    context_.links.forget_faults();
    context_.ledger.resign(view.term);
  }
}

void Follower::stand_for_election(const View& view) {
  const Job& job = context_.job;
  if (context_.membership.is_etcd_down()) return;
  if (std::ssize(view.members) < peers_needed(job)) {
    std::vector<std::string> missing;
    for (int peer = 0; peer < job.clients.count; ++peer) {
      if (view.member(job.clients.name(peer)) == nullptr) missing.push_back(job.clients.name(peer));
    }
    if (since_led_by_any_.seconds() < 1) return;
    const bool is_for_storing = holders_needed(job) > job.clients.count / 2 + 1;
    return explain(fmt::format(
        "waiting for more peers: {} of the {} needed {} in the swarm; missing: {}{}", view.members.size(),
        peers_needed(job), view.members.size() == 1 ? "is" : "are", first_few(missing),
        is_for_storing
            ? " (so many must store each round because the quorum is low; a majority needs the fewest)"
        : view.head ? ""
                    : " (if they are running, check that all have the same job `name`, authority and etcd)"));
  }
  const std::vector<const Member*> line = line_of_succession(job, view, view.head ? view.head->leader : "");
  if (line.empty())
    return explain("waiting for a peer that may lead: all that are in the swarm have --no-lead");
  const Member own = context_.membership.own();
  const auto place = std::ranges::find(line, own.lease, &Member::lease);
  if (place == line.end() ||
      since_electable_.seconds() <
          penalty_seconds_ + kTurnSeconds * static_cast<double>(place - line.begin())) {
    return;
  }
  context_.ledger.campaign(view, own);
}

}  // namespace covey::swarm
