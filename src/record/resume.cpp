#include "record/resume.h"

#include "base/error.h"

namespace covey {
namespace {

// Keys that the checkpoint lacks are skipped: they came with a later version of Covey.
template <class Report>
void for_each_change(const std::map<std::string, std::string>& before,
                     const std::map<std::string, std::string>& now, Report report) {
  for (const auto& [key, old_value] : before) {
    const auto found = now.find(key);
    const std::string new_value = found == now.end() ? "unset" : found->second;
    if (new_value != old_value)
      report(key, fmt::format("{} was {} and is now {}", key, old_value, new_value));
  }
}

}  // namespace

RunSetup describe_setup(const Job& job, uint64_t data_fingerprint, uint64_t init_fingerprint) {
  RunSetup setup;
  for (const auto& [key, value] : job.resolved.flattened()) {
    if (key == "model" || key == "initializer" || key == "loss" || key == "seed") setup.identity[key] = value;
    if (key == "cohort" || key == "precision" || key.starts_with("local.") || key.starts_with("server.")) {
      setup.settings[key] = value;
    }
  }
  setup.identity["data"] = fmt::format("{:016x}", data_fingerprint);
  setup.identity["init"] = fmt::format("{:016x}", init_fingerprint);
  return setup;
}

std::vector<std::string> check_resumable(const Job& job, const RunSetup& setup, const Checkpoint& checkpoint,
                                         const Path& folder) {
  std::string differences;
  for_each_change(
      checkpoint.setup.identity, setup.identity, [&](const std::string& key, const std::string& change) {
        differences += differences.empty() ? "" : "; ";
        differences += key == "data"   ? "the data has changed (its examples, labels, clients or scaling)"
                       : key == "init" ? "the starting weights (init) have changed"
                                       : change;
      });
  if (!differences.empty()) {
    throw bad_input(fmt::format("cannot resume {}: {}", folder.string(), differences),
                    fmt::format("resume with the run's own job, {}, or start a new run with another --out",
                                (folder / "job.yaml").string()));
  }
  if (job.rounds < checkpoint.progress.round) {
    throw bad_input(fmt::format("cannot resume {}: it has run {} rounds, and the job asks for {}",
                                folder.string(), checkpoint.progress.round, job.rounds),
                    fmt::format("set rounds to at least {}", checkpoint.progress.round));
  }
  std::vector<std::string> changes;
  for_each_change(checkpoint.setup.settings, setup.settings,
                  [&](const std::string& /*key*/, const std::string& change) { changes.push_back(change); });
  return changes;
}

}  // namespace covey
