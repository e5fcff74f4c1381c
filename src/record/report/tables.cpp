// The sections that are tables or plain words.
#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "record/report/sections.h"

namespace covey::report {

Html devices_section(const History& run) {
  if (run.devices.empty()) return {};
  std::vector<std::vector<Html>> rows{{html("device"), html("busy"), html("peak memory")}};
  for (const DeviceRecord& device : run.devices) {
    rows.push_back({html("{} <small>{}</small>", device.name, device.uuid),
                    device.busy
                        ? html("<meter value={:.3f}></meter> {:.0f}%", *device.busy, 100 * *device.busy)
                        : html("not measured"),
                    html("{}", device.peak_bytes ? format_bytes(*device.peak_bytes) : "not measured")});
  }
  return html("<h2>Devices</h2>\n{}", table(rows));
}

Html drops_section(const History& run) {
  constexpr size_t kMostNamed = 50;
  Html section = html("<h2>Dropped clients</h2>\n");
  if (run.void_rounds > 0)
    section += html("<p>{} had no masked sum, and left the model as it was.</p>\n",
                    format_count(run.void_rounds, "void round"));
  if (run.drop_count == 0) return section += html("<p>None.</p>\n");
  if (run.drops.empty()) {
    return section +=
           html("<p>{}. A private run names no client.</p>\n", format_count(run.drop_count, "update"));
  }
  std::vector<std::pair<std::string, Drops>> worst(run.drops.begin(), run.drops.end());
  std::ranges::stable_sort(worst, std::greater(), [](const auto& entry) { return entry.second.count; });
  worst.resize(std::min(worst.size(), kMostNamed));
  std::vector<std::vector<Html>> rows{
      {html("client"), html("times"), html("last round"), html("last reason")}};
  for (const auto& [client, drops] : worst) {
    rows.push_back({html("{}", client), html("{}", drops.count), html("{}", drops.last_round),
                    html("{}", shortened(drops.last_reason, 400))});
  }
  section +=
      html("<p>{} of {}.{}</p>\n", format_count(run.drop_count, "update"),
           format_count(std::ssize(run.drops), "client"),
           worst.size() < run.drops.size() ? " These were dropped most often; metrics.jsonl names all." : "");
  return section += table(rows);
}

Html worst_clients_section(const History& run) {
  std::vector<std::vector<Html>> rows{{html("score"), html("all clients"), html("worst clients")}};
  for (const auto& [name, clients] : run.worst_clients) {
    if (!run.last.contains(name) || clients.size() < 2) continue;
    std::vector<std::string> parts;
    for (const auto& [client, value] : clients)
      parts.push_back(fmt::format("{} ({:.4g})", shortened(client, 40), value));
    rows.push_back({html("{}", name), html("{:.4g}", run.last.at(name)), html("{}", join(parts))});
  }
  return rows.size() == 1 ? Html() : html("<h2>Worst clients</h2>\n{}", table(rows));
}

Html privacy_section(const History& run) {
  if (!run.last.contains("privacy/epsilon")) return {};
  std::vector<std::vector<Html>> rows{{html("epsilon")}, {html("{:.6g}", run.last.at("privacy/epsilon"))}};
  for (const auto& [name, value] : run.privacy) {
    rows[0].push_back(html("{}", name));
    rows[1].push_back(html("{:.6g}", value));
  }
  return html(
      "<h2>Privacy spent</h2>\n{}<p>This covers each {}'s part in the model's weights alone. It does not "
      "cover this page: its scores have no noise.</p>\n",
      table(rows), run.privacy.contains("sampling_rate") ? "client" : "example");
}

Html job_section(const History& run) {
  if (run.job.empty()) return {};
  std::vector<std::vector<Html>> rows{{html("key"), html("value")}};
  for (const auto& [key, value] : run.job) {
    rows.push_back({html("{}", key), html("{}", shortened(value, 200))});
  }
  return html("<details><summary>The job</summary>\n{}</details>\n", table(rows));
}

}  // namespace covey::report
