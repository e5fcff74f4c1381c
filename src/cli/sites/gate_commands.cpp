// `covey approve`, `covey pins` and `covey audit`.
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/sites/commands.h"
#include "net/gate/gate.h"
#include "net/pki/authority.h"
#include "net/pki/digest.h"

namespace covey {
namespace {

void print_kept_job(const net::KeptJobs& jobs, const std::string& id) {
  fmt::print("job {}\n{}its settings: {}\n\n", net::KeptJobs::short_id(id), jobs.description_of(id),
             printable((jobs.folder_of(id) / "job.yaml").string()));
}

// "key value, key value", of all but what every entry has.
std::string facts_text(const net::Json& entry) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : entry.items()) {
    if (key == "time" || key == "event" || key == "hash" || key == "format" ||
        (key == "round" && entry.contains("task")))
      continue;
    const std::string text = value.is_string() ? value.get<std::string>() : json_text(value);
    parts.push_back(fmt::format("{} {}", key, key == "job" ? net::KeptJobs::short_id(text) : text));
  }
  return printable(join(parts));
}

// Null if the identity has never had a budget.
net::Json budget_in(const Path& identity, const net::Json& stated) {
  if (stated.is_null()) return {};
  const PrivacyBudget budget{stated.at("epsilon"), stated.at("delta")};
  return {{"epsilon", budget.epsilon},
          {"delta", budget.delta},
          {"spent", net::BudgetLedger(identity, budget).epsilon()}};
}

void require_identity(const Path& folder) {
  if (net::IdentityFolder(folder).has_certificate()) return;
  throw bad_input(fmt::format("--identity: {} holds no certificate", folder.string()),
                  net::Authority::is_in(folder)
                      ? "this is an authority's folder; its log is shown by covey audit --ca"
                      : "name the folder that the site is started with");
}

const Path& audited_folder(const AuditFlags& flags) {
  if (flags.identity.has_value() == flags.ca.has_value())
    throw bad_input("expected either --identity or --ca",
                    "name a site's identity, or the server's authority");
  if (flags.ca && !net::Authority::is_in(*flags.ca))
    throw bad_input(fmt::format("--ca: {} holds no certificate authority", flags.ca->string()),
                    "check the path");
  if (flags.ca) return *flags.ca;
  require_identity(flags.identity.value());
  return flags.identity.value();
}

}  // namespace

void approve_command(const ApproveFlags& flags) {
  require_identity(flags.identity);
  const net::KeptJobs jobs(flags.identity);
  if (!flags.job) {
    if (flags.denies)
      throw bad_input("--deny needs the id of a job", "leave it off, to see the jobs that wait");
    const std::vector<std::string> waiting = jobs.waiting();
    for (const std::string& id : waiting) print_kept_job(jobs, id);
    if (waiting.empty()) return fmt::print("no job is waiting\n");
    return fmt::print("to let it run: covey approve --identity {} {}\n", shell_word(flags.identity.string()),
                      waiting.size() == 1 ? net::KeptJobs::short_id(waiting.front()) : "JOB-ID");
  }
  const std::string id = jobs.find(*flags.job);
  print_kept_job(jobs, id);
  const char* verdict = flags.denies ? "denied" : "approved";
  net::AuditLog(flags.identity).add(verdict, {{"job", id}});
  jobs.decide(id, flags.denies ? net::KeptJobs::Verdict::Denied : net::KeptJobs::Verdict::Approved);
  fmt::print("{} the job {}\n", verdict, net::KeptJobs::short_id(id));
}

void pins_command(const PinsFlags& flags) {
  require_identity(flags.identity);
  const net::Identity own = net::IdentityFolder(flags.identity).load();
  net::Pins pins(flags.identity);
  if (flags.forgotten) {
    pins.forget(*flags.forgotten);
    net::AuditLog(flags.identity).add("unpinned", {{"site", *flags.forgotten}});
    log::note(fmt::format("the next key of {} will be pinned", in_quotes(*flags.forgotten)));
  }
  net::KeyDigests all = pins.all();
  all[own.name()] = own.key.public_digest();
  for (const auto& [name, digest] : all)
    fmt::print("{}  {}{}\n", digest, printable(name), name == own.name() ? " (this site)" : "");
  fmt::print("all {}: {}\n", format_count(std::ssize(all), "key"),
             net::in_hex(net::sha256(json_text(net::Json(all)))).substr(0, 32));
  log::note(
      "sites that have met the same keys print the same last line; compare it by a way that the server "
      "cannot touch");
}

void audit_command(const AuditFlags& flags) {
  const Path& folder = audited_folder(flags);
  net::Json stated_budget;
  int64_t bytes = 0;
  const char* separator = "";
  if (flags.json) fmt::print(R"({{"entries": [)");
  const net::AuditLog::Reading reading = net::AuditLog::read(folder, [&](const net::Json& entry) {
    const std::string line = fmt::format("{}  {:<12}  {}", printable(entry.at("time").get<std::string>()),
                                         printable(entry.at("event").get<std::string>()), facts_text(entry));
    bytes += entry.value("bytes", int64_t{0});
    stated_budget = entry.value("budget", stated_budget);
    flags.json ? fmt::print("{}\n  {}", std::exchange(separator, ","), json_text(entry))
               : fmt::print("{}\n", line);
  });
  const net::Json budget = budget_in(folder, stated_budget);
  if (flags.json) {
    const net::Json rest{{"bytes_sent", bytes},
                         {"budget", budget},
                         {"last_hash", reading.last_hash},
                         {"intact", reading.first_broken == 0}};
    fmt::print("\n], {}\n", json_text(rest).substr(1));
  } else {
    fmt::print("sent in all: {}\n", format_bytes(static_cast<double>(bytes)));
    if (!budget.is_null()) {
      fmt::print("privacy spent: epsilon {:.4g} of {}, at delta {}\n", budget.at("spent").get<double>(),
                 budget.at("epsilon").get<double>(), budget.at("delta").get<double>());
    }
    if (reading.entries > 0)
      fmt::print("last hash, of entry {}: {}\n", reading.entries, printable(reading.last_hash));
  }
  if (reading.entries == 0 && std::filesystem::exists(folder / "jobs"))
    throw failure("the audit log is missing or empty, and this identity has been offered jobs",
                  "restore audit.jsonl from a copy");
  if (reading.first_broken == 0) return;
  throw failure(
      fmt::format("the audit log's chain of hashes is broken at line {}: that line was changed, or one "
                  "before it was removed",
                  reading.first_broken),
      "compare audit.jsonl with a copy");
}

}  // namespace covey
