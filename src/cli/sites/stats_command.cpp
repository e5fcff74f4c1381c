#include <thread>

#include "app/load_data.h"
#include "app/statistics/summary.h"
#include "base/json.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/sites/commands.h"
#include "net/client/enrol.h"

namespace covey {
namespace {

// The JSON has them all.
constexpr size_t kMostShownColumns = 100;
constexpr size_t kMostShownClients = 20;

std::string figure(const StatisticsJson& number) {
  return number.is_null() ? "-" : fmt::format("{:.5g}", number.get<double>());
}

// A digit for each bin, in tenths of the fullest.
std::string sketch(const std::vector<double>& counts) {
  std::string digits;
  for (const double count : counts)
    digits +=
        count > 0 ? std::to_string(std::max(1L, std::lround(9 * count / std::ranges::max(counts)))) : ".";
  return digits;
}

void print_columns(const std::string& title, const StatisticsJson& part) {
  fmt::print("{}: {}\n", printable(title), format_count(part.at("examples"), "example"));
  const StatisticsJson& columns = part.at("columns");
  const size_t shown = std::min(columns.size(), kMostShownColumns);
  size_t widest = 6;
  for (size_t at = 0; at < shown; ++at)
    widest = std::max(widest, printable(columns[at].at("name").get<std::string>()).size());
  if (shown > 0)
    fmt::print("  {:<{}}  {:>9}  {:>8}  {:>11}  {:>11}  histogram\n", "column", widest, "count", "missing",
               "mean", "std");
  for (size_t at = 0; at < shown; ++at) {
    const StatisticsJson& column = columns[at];
    const StatisticsJson& edges = column.at("histogram").at("edges");
    fmt::print("  {:<{}}  {:>9}  {:>8}  {:>11}  {:>11}  {} from {} to {}\n",
               printable(column.at("name").get<std::string>()), widest, column.at("count").get<int64_t>(),
               column.at("missing").get<int64_t>(), figure(column.at("mean")), figure(column.at("std")),
               sketch(column.at("histogram").at("counts")), figure(edges.at(0)),
               figure(edges.at(kHistogramBins)));
  }
  if (shown < columns.size()) fmt::print("  and {} more, with --json\n", columns.size() - shown);
  std::vector<std::string> classes;
  for (const StatisticsJson& label : part.value("classes", StatisticsJson::array()))
    classes.push_back(
        fmt::format("{}: {}", label.at("name").get<std::string>(), label.at("count").get<int64_t>()));
  if (!classes.empty())
    fmt::print("  classes  {}\n",
               classes.size() <= kMostShownColumns ? printable(join(classes)) : first_few(classes));
}

void print_statistics(const StatisticsJson& whole) {
  const StatisticsJson& clients = whole.at("clients");
  for (size_t at = 0; at < clients.size() && clients.size() <= kMostShownClients && clients.size() > 1;
       ++at) {
    print_columns(clients[at].at("name"), clients[at]);
    fmt::print("\n");
  }
  print_columns("all " + (whole.contains("sites") ? format_count(whole.at("sites"), "site")
                                                  : format_count(std::ssize(clients), "client")),
                whole.at("overall"));
  if (clients.size() > kMostShownClients) fmt::print("--json has each client's\n");
  if (whole.value("noised", false))
    fmt::print(
        "only sites with a privacy budget count here: their histograms have noise, and the rest is estimated "
        "from those\n");
  const StatisticsJson& findings = whole.at("findings");
  for (size_t at = 0; at < std::min(findings.size(), kMostShownColumns); ++at)
    fmt::print("{}: {}\n", in_quotes(findings[at].at("client").get<std::string>()),
               printable(findings[at].at("text").get<std::string>()));
}

std::string ask_server(const std::string& server, const Path& identity) {
  const net::Address address = net::parse_address(server, "covey stats");
  const net::Identity own = identity_for_looking(identity);
  for (int tries = 0;; ++tries) {
    const std::optional<std::string> statistics = net::ask_for_overview(own, address, true).statistics;
    if (!statistics) {
      throw bad_input(fmt::format("{} keeps no statistics: it is a swarm's peer, or has an earlier Covey",
                                  address.text()),
                      "run `covey stats` on each site's own file");
    }
    if (!statistics->empty()) return *statistics;
    if (tries == 10)
      log::note("the server asks its sites before its next round; `covey status` shows whom it waits for");
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

}  // namespace

void stats_command(const StatsFlags& flags) {
  const std::string named = flags.job.file.string();
  if (!flags.identity && !std::filesystem::exists(flags.job.file) && parse_integer(split(named, ':').back()))
    throw bad_input("--identity is required, to ask a server",
                    "name any member's identity, or the authority's folder");
  const std::string sent = flags.identity ? ask_server(named, *flags.identity) : "";
  try {
    const StatisticsJson whole = !flags.identity ? statistics_of(load_data_of_file(flags.job, true))
                                                 : StatisticsJson::parse(nests_deeper(sent, 10) ? "" : sent);
    flags.json ? fmt::print("{}\n", json_text(whole, 1)) : print_statistics(whole);
  } catch (const StatisticsJson::exception&) {
    throw failure("the server's statistics are malformed", "check that both sides run a released Covey");
  }
}

}  // namespace covey
