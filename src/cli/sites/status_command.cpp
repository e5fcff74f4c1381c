#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/sites/commands.h"
#include "net/client/enrol.h"
#include "net/pki/authority.h"

namespace covey {
namespace {

using StatusJson = nlohmann::ordered_json;

StatusJson as_json(const net::Overview& overview) {
  StatusJson sites = StatusJson::array();
  for (const net::SiteOverview& site : overview.sites) {
    StatusJson devices = StatusJson::array();
    for (const DeviceUsage& device : site.devices) {
      devices.push_back({{"kind", device.kind},
                         {"name", device.name},
                         {"uuid", device.uuid ? StatusJson(*device.uuid) : StatusJson()}});
    }
    sites.push_back({{"name", site.name},
                     {"connected", site.state != "absent"},
                     {"state", site.state},
                     {"last_round", site.last_round > 0 ? StatusJson(site.last_round) : StatusJson()},
                     {"devices", devices},
                     {"used_gpu", site.used_gpu ? StatusJson(*site.used_gpu) : StatusJson()},
                     {"problem", site.problem.empty() ? StatusJson() : StatusJson(site.problem)}});
  }
  return {{"job", overview.job},
          {"state", overview.state},
          {"round", overview.round},
          {"rounds", overview.rounds > 0 ? StatusJson(overview.rounds) : StatusJson()},
          {"sites", sites}};
}

std::string gpu_text(const net::SiteOverview& site) {
  std::vector<std::string> names;
  for (const DeviceUsage& device : site.devices) {
    if (device.kind == "cuda") names.push_back(device.name);
  }
  if (names.empty()) return site.devices.empty() ? "-" : "none";
  return join(names) + (!site.used_gpu ? "" : *site.used_gpu ? " (used)" : " (not used)");
}

void print_overview(const net::Overview& overview) {
  fmt::print("{}: {}; {}{} rounds done\n", overview.job, overview.state, overview.round,
             overview.rounds > 0 ? fmt::format(" of {}", overview.rounds) : "");
  size_t widest = 4;
  for (const net::SiteOverview& site : overview.sites) widest = std::max(widest, site.name.size());
  fmt::print("{:<{}}  {:<9}  {:>10}  GPU\n", "site", widest, "state", "last round");
  for (const net::SiteOverview& site : overview.sites) {
    fmt::print("{:<{}}  {:<9}  {:>10}  {}{}\n", site.name, widest, site.state,
               site.last_round > 0 ? std::to_string(site.last_round) : "-", gpu_text(site),
               site.problem.empty() ? "" : "; " + site.problem);
  }
}

}  // namespace

net::Identity identity_for_looking(const Path& folder) {
  return net::Authority::is_in(folder) ? net::Authority(folder).operator_identity()
                                       : net::IdentityFolder(folder).load();
}

void status_command(const std::string& server, const Path& identity, bool json) {
  const net::Address address = net::parse_address(server, "covey status");
  const net::Overview overview = net::ask_for_overview(identity_for_looking(identity), address);
  json ? fmt::print("{}\n", as_json(overview).dump(2)) : print_overview(overview);
}

}  // namespace covey
