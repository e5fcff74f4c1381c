#include "net/server/gatherer.h"

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "federation/secure/choice.h"

namespace covey::net {

void Gatherer::post(const std::shared_ptr<PendingTask>& pending) {
  sites_.post(pending);
  next_note_at_ = kFirstNoteSeconds;
}

void Gatherer::post_to(int site, const std::shared_ptr<PendingTask>& pending) {
  sites_.post_to(site, pending);
  next_note_at_ = kFirstNoteSeconds;
}

std::string Gatherer::describe(const std::vector<int>& sites) const {
  if (job_.privacy) return "sites that a private run does not name";
  std::vector<std::string> names(sites.size());
  std::ranges::transform(sites, names.begin(), [&](int site) {
    const Sites::Presence presence = sites_.presence(site);
    const std::string state = !presence.problem.empty() ? presence.problem
                              : presence.is_ready       ? ""
                              : presence.is_connected   ? "preparing"
                                                        : "not connected";
    return job_.clients.name(site) + (state.empty() ? "" : " (" + state + ")");
  });
  constexpr size_t kMostNamed = 8;
  if (names.size() <= kMostNamed) return printable(join(names));
  names.resize(kMostNamed);
  return fmt::format("{} and {} more", printable(join(names)), sites.size() - kMostNamed);
}

void Gatherer::tell_of_waiting(const Task& task, double seconds,
                               const std::function<std::vector<int>()>& sites) {
  if (seconds < next_note_at_) return;
  next_note_at_ = seconds + std::min(seconds, 600.0);
  log::note(fmt::format("{}: waiting for {}, after {}", task.describe(), describe(sites()),
                        format_duration(seconds)));
}

NoQuorum Gatherer::no_quorum(const Task& task, int answers, int needed,
                             const std::vector<int>& missing) const {
  return {
      kExitFailed,
      fmt::format("{}: {} of the {} needed had answered after {} (round.deadline); missing: {}",
                  task.describe(), answers, format_count(needed, "site"),
                  format_duration(job_.round.deadline), describe(missing)),
      fmt::format("start those sites, lower round.quorum{} or raise round.deadline; then go on with --resume",
                  is_masked(job_) ? " (a mask needs 3)" : "")};
}

void Gatherer::withdraw_shut_out(PendingTask& pending) const {
  std::vector<int> gone;
  for (const int site : pending.awaited()) {
    const Sites::Presence presence = sites_.presence(site);
    if (!presence.is_shut_out) continue;
    gone.push_back(site);
    pending.withdraw({.client = site,
                      .train = {},
                      .fault = presence.problem,
                      .remedy = "bring that site back, and go on with --resume; masking needs 3 sites, so "
                                "add one to do without it"});
  }
  const Quorum quorum = pending.quorum();
  if (!quorum.is_lost() || !pending.task().needs_quorum()) return;
  throw failure(fmt::format("{}: the quorum of {} cannot be met without {}", pending.task().describe(),
                            quorum.needed(), describe(gone)),
                "invite those sites again, or lower round.quorum; then go on with --resume");
}

void Gatherer::note_absences(PendingTask& pending) {
  // A round waits for its quorum, but the sites that take part in anything else may be fewer than that.
  const bool gives_up = !pending.task().needs_quorum() && pending.seconds() > job_.round.grace;
  if (!gives_up && gone_.empty()) return;
  for (const int site : pending.awaited()) {
    if (!gives_up && !gone_.contains(site)) continue;
    const Sites::Presence presence = sites_.presence(site);
    // One that is preparing may be about to come, unless it has said why it cannot.
    const bool is_there = presence.is_ready || (presence.is_connected && presence.problem.empty());
    pending.set_absent(site, !is_there);
    if (presence.is_ready) gone_.erase(site);
  }
}

void Gatherer::tell_of_drop(const Task& task, const ClientReport& report) {
  sites_.note_drop(report.client,
                   fmt::format("{}: this site was not counted: {}", task.describe(), report.fault));
}

void Gatherer::gather(PendingTask& pending, const std::vector<int>& sites,
                      const std::function<void(Answer&)>& take) {
  const Task& task = pending.task();
  std::string lateness;
  for (size_t next = 0; next < sites.size();) {
    sites_.check();
    std::optional<Answer> answer = pending.take(sites[next]);
    if (!answer && lateness.empty()) {
      tell_of_waiting(task, pending.seconds(), [&] { return pending.awaited(); });
      withdraw_shut_out(pending);
      note_absences(pending);
      const bool is_due = pending.is_due();
      if (!is_due && !pending.is_overdue()) continue;
      pending.close();
      const Quorum quorum = pending.quorum();
      if (!quorum.is_met() && task.needs_quorum()) {
        throw no_quorum(task, quorum.answers(), quorum.needed(), pending.awaited());
      }
      lateness = fmt::format("did not answer within {} (round.{})", format_duration(pending.seconds()),
                             is_due ? "grace" : "deadline");
      if (is_due && pending.seconds() < job_.round.grace) lateness = "was away when the round closed";
      continue;
    }
    if (!answer) {
      const int site = sites[next];
      if (!sites_.presence(site).is_ready) gone_.insert(site);
      answer.emplace().report = {.client = site,
                                 .train = {},
                                 .fault = pending.has_failed(site) ? "failed; its own log says why"
                                          : sites_.presence(site).is_connected ? lateness
                                                                               : "is not connected",
                                 .remedy = kSiteLogHint};
      answer->is_missing = true;
      if (answer->report.fault == lateness && task.kind != Task::Kind::Mask)
        tell_of_drop(task, answer->report);
    } else {
      gone_.erase(sites[next]);
    }
    take(*answer);
    ++next;
  }
}

}  // namespace covey::net
