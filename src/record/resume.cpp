#include "record/resume.h"

#include "base/changes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "federation/algorithm.h"
#include "job/job_keys.h"
#include "job/trainer_env.h"

namespace covey {
namespace {

using Values = std::map<std::string, std::string>;

Values changes_between(Values before, Values now) {
  // These defaults are not recorded, so that stored runs still match.
  for (Values* values : {&before, &now})
    values->insert({{"algorithm.name", AlgorithmSpec().name}, {kEngineKey, "native"}});
  Values changes;
  for_each_change(before, now, [&](const std::string& key, const std::string& was, const std::string& is) {
    changes[key] = fmt::format("{} was {} and is now {}", key, was, is);
  });
  return changes;
}

std::string explained(const std::string& key, const std::string& change) {
  if (key == "data") {
    return "the data has changed (its training or test examples, labels, clients or scaling)";
  }
  if (key == "init") return "the starting weights (init) have changed";
  if (key == "rounds") return change + ", but privacy.epsilon sized the noise for the first number";
  if (key == "cohort" || key.starts_with("local.") || key.starts_with("privacy."))
    return change + ", which would void the privacy accounting";
  return change;
}

uint64_t fingerprint_of(const Tensors& tensors) {
  uint64_t sum = 0;
  for (const TensorInfo& tensor : tensors.entries()) sum = checksum(tensors.bytes(tensor), sum);
  return sum;
}

}  // namespace

RunSetup describe_setup(const Job& job, uint64_t data_fingerprint, const Tensors& starting_weights) {
  RunSetup setup;
  for (const auto& [key, value] : job.resolved.flattened()) {
    const OnResume rule = rules_of(job_keys(), key).resume;
    if (rule == OnResume::Warned) setup.settings[key] = value;
    if (rule == OnResume::Fixed || (rule == OnResume::FixedAtServer && job.has_sites()))
      setup.identity[key] = value;
  }
  hide_env_values(setup.settings);
  // A federation may gain or lose a site.
  if (job.has_sites() && !job.is_private() && !make_algorithm(job)->traits().needs_same_clients) {
    setup.settings.insert(setup.identity.extract("clients"));
  }
  if (job.privacy) {
    // Every round is accounted at one sampling rate, and a target's noise was sized for so many rounds.
    setup.identity.insert(setup.settings.extract("cohort"));
    if (job.privacy->epsilon) setup.identity["rounds"] = std::to_string(job.rounds);
  }
  if (job.example_privacy) {
    // These set the chance of each example, and the number of steps.
    for (const char* key : {"local.batch", "local.epochs", "local.steps"})
      setup.identity.insert(setup.settings.extract(key));
    if (job.example_privacy->epsilon) {
      setup.identity.insert(setup.settings.extract("cohort"));
      setup.identity["rounds"] = std::to_string(job.rounds);
    }
  }
  if (const Source& own = job.algorithm.source; job.algorithm.is_own()) {
    // Its file may move, and may change so that a run can go on after a fault is mended.
    setup.identity["algorithm.name"] = own.function;
    setup.settings["the algorithm's file"] = fmt::format("{:016x}", checksum_of(read_file(own.file)));
  }
  setup.identity["data"] = fmt::format("{:016x}", data_fingerprint);
  setup.identity["init"] =
      fmt::format("{:016x}", job.model.init.file.empty() ? 0 : fingerprint_of(starting_weights));
  return setup;
}

std::vector<std::string> check_resumable(const Job& job, const RunSetup& setup, const Checkpoint& checkpoint,
                                         const Path& folder) {
  if (job.privacy.has_value() != checkpoint.setup.server.privacy.has_value()) {
    throw bad_input(fmt::format("cannot resume {}: it is {}a private run, and the job has {}`privacy`",
                                folder.string(), job.privacy ? "not " : "", job.privacy ? "" : "no "),
                    "epsilon must cover every round; resume with the run's own job, or start a new run with "
                    "another --out");
  }
  std::string differences;
  for (const auto& [key, change] : changes_between(checkpoint.setup.identity, setup.identity)) {
    differences += differences.empty() ? "" : "; ";
    differences += explained(key, change);
  }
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
  for (const auto& entry : changes_between(checkpoint.setup.settings, setup.settings)) {
    changes.push_back(entry.second);
  }
  return changes;
}

}  // namespace covey
