#include "net/server/exclusions.h"

#include "base/log.h"
#include "base/text.h"

namespace covey::net {

std::map<int, std::string> Exclusions::find(const std::function<bool(int site)>& is_connected) {
  std::vector<int> absent;
  for (int site = 0; site < job_.clients.count; ++site) {
    if (!is_connected(site)) absent.push_back(site);
  }
  std::map<int, std::string> found;
  if (absent.empty()) return found;
  try {
    const std::map<std::string, std::string> reasons = authority_.shut_out();
    for (const int site : absent) {
      if (const auto entry = reasons.find(job_.clients.name(site)); entry != reasons.end())
        found[site] = entry->second;
    }
  } catch (const std::exception& error) {
    if (!std::exchange(has_warned_, true)) {
      log::warning(
          fmt::format("cannot tell which sites are revoked, so all are waited for: {}", error.what()));
    }
  }
  return found;
}

void Exclusions::refresh(const std::function<bool(int site)>& is_connected) {
  if (since_read_.seconds() < pause_seconds_) return;
  since_read_.restart();
  const std::map<int, std::string> found = find(is_connected);
  // A thousand certificates take a while to read.
  pause_seconds_ = std::max(0.25, 20 * since_read_.seconds());
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return !found.contains(entry.first); });
  int in_force = 0;
  for (const auto& [site, reason] : found) {
    Entry& entry = entries_[site];
    entry.reason = reason;
    // A key is replaced by revoking and then inviting, which should cost no round.
    if (entry.since_found.seconds() < std::min(job_.round.grace, job_.round.deadline / 2)) continue;
    ++in_force;
    // It does not depend on who is drawn, so a private run may say it too.
    if (!std::exchange(entry.is_in_force, true)) {
      log::warning(fmt::format("the site {} {}, so no round waits for it until it has a new certificate",
                               in_quotes(job_.clients.name(site)), reason));
    }
  }
  if (in_force < job_.clients.count) return;
  throw failure("no site is left: each was revoked, or its certificate has expired",
                "invite them again with `covey ca invite`, and go on with --resume");
}

std::string Exclusions::reason(int site) const {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(site);
  return entry != entries_.end() && entry->second.is_in_force ? entry->second.reason : "";
}

}  // namespace covey::net
