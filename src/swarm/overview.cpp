#include "swarm/overview.h"

#include <algorithm>

#include "net/stored_json.h"
#include "record/log_lines.h"

namespace covey::swarm {

net::Overview overview_of(const Job& job, const View& view, const State* held) {
  const char* state = view.head && view.head->ends(job) ? "finished"
                      : view.leader.empty()             ? "waiting"
                                                        : "training";
  net::Overview overview{job.name, state, std::max(0, view.round()),
                         job.rounds == kOpenEnded ? 0 : job.rounds};
  const net::Json line =
      net::Json::parse(held != nullptr && !held->note.line.empty() ? held->note.line : "{}");
  const std::vector<LoggedTask> tasks = logged_tasks(line);
  for (int peer = 0; peer < job.clients.count; ++peer) {
    net::SiteOverview& site =
        overview.sites.emplace_back(net::SiteOverview{job.clients.name(peer), "absent"});
    if (const auto task = std::ranges::find(tasks, site.name, &LoggedTask::client); task != tasks.end()) {
      site.last_round = line.at("round");
      site.used_gpu = task->used_gpu;
    }
    const Member* member = view.member(site.name);
    if (member == nullptr) continue;
    site.state = view.leader == site.name ? "leading" : "ready";
    for (const std::string& gpu : member->gpus) site.devices.push_back({"cuda", gpu, std::nullopt});
    if (site.devices.empty()) site.devices.push_back({"cpu", "", std::nullopt});
  }
  return overview;
}

}  // namespace covey::swarm
