#include "net/server/update_buffer.h"

#include <thread>

namespace covey::net {
namespace {

constexpr std::chrono::milliseconds kArrivalPause(1);

}  // namespace

bool UpdateBuffer::holds_update_of(int site) const {
  return std::ranges::any_of(arrived_, [&](const auto& entry) { return entry.second.report.client == site; });
}

std::vector<int> UpdateBuffer::working_sites() const {
  std::vector<int> sites;
  sites.reserve(working_.size());
  for (const auto& [site, pending] : working_) sites.push_back(site);
  return sites;
}

void UpdateBuffer::collect() {
  gatherer_.sites().check();
  std::erase_if(working_, [&](const auto& entry) {
    const auto& [site, pending] = entry;
    std::optional<Answer> answer = pending->take(site, false);
    if (answer) arrived_.emplace_back(pending->task().round, std::move(*answer));
    return answer || gatherer_.sites().presence(site).is_shut_out;
  });
}

void UpdateBuffer::fill(int round, const std::vector<int>& sites, const Pend& pend,
                        const std::function<bool(Answer&)>& take) {
  collect();
  for (const int site : sites) {
    const auto held = working_.find(site);
    // One that has been away or failing for long would come back to a model that is of little use.
    const bool is_busy = held != working_.end() &&
                         (held->second->seconds() <= job_.round.grace ||
                          (gatherer_.sites().presence(site).is_ready && !held->second->has_failed(site)));
    if (!is_busy && !holds_update_of(site)) gatherer_.post_to(site, working_[site] = pend(site));
  }
  const Task task{Task::Kind::Train, round};
  const Stopwatch watch;
  int sound = 0;
  for (bool has_any = false;
       sound < job_.round.buffer && !(has_any && arrived_.empty() && working_.empty());) {
    if (!arrived_.empty()) {
      auto [begun, answer] = std::move(arrived_.front());
      arrived_.pop_front();
      answer.report.staleness = round - begun;
      sound += take(answer) ? 1 : 0;
      has_any = true;
      continue;
    }
    if (working_.empty())
      throw failure("no site is left to train", "bring them back, and go on with --resume");
    if (watch.seconds() > job_.round.deadline)
      throw gatherer_.no_quorum(task, sound, job_.round.buffer, working_sites());
    gatherer_.tell_of_waiting(task, watch.seconds(), [&] { return working_sites(); });
    std::this_thread::sleep_for(kArrivalPause);
    collect();
  }
}

void UpdateBuffer::drain() {
  for (; !working_.empty(); std::this_thread::sleep_for(kArrivalPause)) {
    collect();
    std::erase_if(working_, [&](const auto& entry) {
      const auto& [site, pending] = entry;
      return !gatherer_.sites().presence(site).is_ready || pending->has_failed(site) || pending->is_overdue();
    });
  }
}

}  // namespace covey::net
