#include "app/sites/job_description.h"

#include "base/text.h"
#include "base/units.h"

namespace covey {
namespace {

using FlatKeys = std::map<std::string, std::string>;

std::string value_at(const FlatKeys& keys, const std::string& key, const std::string& otherwise) {
  return keys.contains(key) ? keys.at(key) : otherwise;
}

// "key value, key value"
std::string all_under(const FlatKeys& keys, const std::string& section) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : keys) {
    if (key == section) parts.push_back(value);
    if (key.starts_with(section + ".")) parts.push_back(key.substr(section.size() + 1) + " " + value);
  }
  return join(parts);
}

std::vector<std::string> what_is_read(const SiteFile& site, const FlatKeys& job) {
  const FlatKeys own = site.document.flattened();
  if (site.has_program) return {"whatever this site's program reads: " + all_under(own, "trainer.command")};
  std::vector<std::string> lines;
  for (const std::string split : {"train", "test", "synthetic"}) {
    if (const std::string source = all_under(own, "data." + split); !source.empty())
      lines.push_back(fmt::format("data.{}: {}", split, source));
  }
  const std::string unlisted =
      !site.allow.columns.empty() ? "those of allow.columns" : "all that the site's file does not ignore";
  lines.push_back("of a table, the label and these columns: " +
                  value_at(job, "data.features", value_at(own, "data.features", unlisted)));
  return lines;
}

std::vector<std::string> what_is_computed(const SiteFile& site, const FlatKeys& job, int64_t graph_bytes) {
  const std::string rounds = job.contains("rounds") ? "up to " + job.at("rounds") + " rounds" : "rounds";
  if (site.has_program)
    return {rounds + " of this site's program, with the config: " + all_under(job, "trainer.config")};
  const std::string graph = fmt::format("a model that the job brings ({}, kept as model.pt2)",
                                        format_bytes(static_cast<double>(graph_bytes)));
  std::vector<std::string> lines{
      fmt::format("{} of {} on {}", rounds,
                  value_at(job, "algorithm.name", value_at(job, "algorithm", "fedavg")),
                  graph_bytes > 0 ? graph : value_at(job, "model", "no model")),
      "each by: " + all_under(job, "local")};
  if (value_at(job, "privacy.unit", "") == "example")
    lines.push_back("by DP-SGD: " + all_under(job, "privacy"));
  return lines;
}

std::vector<std::string> what_is_sent(const SiteFile& site, const net::Plan& plan) {
  const net::Sharing& sharing = plan.sharing;
  std::vector<std::string> lines;
  if (sharing.is_masked) {
    lines = {
        "each update, with its counts and metrics, masked: the server sees only a sum of 3 sites or more",
        "the sites of those sums: " + join(sharing.sites)};
    if (site.allow.tells_own_scores && !sharing.is_private())
      lines.emplace_back("this site's own scores, unmasked");
  } else {
    lines = {"each update, with its counts, metrics and scores, UNMASKED, since " +
             (sharing.why_clear.empty() ? "the server does not mask" : sharing.why_clear)};
  }
  if (sharing.is_private() && sharing.is_masked) {
    lines.push_back(fmt::format(
        "updates are clipped here, to {}, and get a share of noise with the multiplier {}",
        sharing.clip > 0 ? fmt::format("{}", sharing.clip) : "a norm that adapts", sharing.noise_multiplier));
  }
  if (!site.has_program)
    lines.emplace_back("the name of any column that seems to be in other units or to hold a code, unmasked");
  lines.emplace_back(site.has_program
                         ? "the program's starting weights and the names of its metrics, unmasked"
                         : "statistics of each column, if asked: counts, means, deviations and histograms");
  lines.emplace_back(
      "the names of the columns that are used, this machine's devices, and how long each task took");
  return lines;
}

}  // namespace

std::string describe_job_at(const SiteFile& site, const net::Plan& plan, int64_t graph_bytes) {
  FlatKeys job;
  try {
    job = parse_document(plan.settings, "the server's job").flattened();
  } catch (const Error&) {
    return "Its settings cannot be read, so it will be refused.\n";
  }
  std::string text = fmt::format("name: {}\n", printable(value_at(job, "name", "none")));
  for (const auto& [heading, lines] :
       {std::pair("reads", what_is_read(site, job)),
        {"computes", plan.sharing.is_only_statistics
                         ? std::vector<std::string>{"only statistics; a job that trains will follow"}
                         : what_is_computed(site, job, graph_bytes)},
        {"sends", what_is_sent(site, plan)}}) {
    text += fmt::format("{}:\n", heading);
    for (const std::string& line : lines) text += fmt::format("  {}\n", printable(line));
  }
  return text;
}

}  // namespace covey
