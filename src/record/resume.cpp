#include "record/resume.h"

#include <algorithm>

#include "base/changes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "job/trainer_env.h"

namespace covey {
namespace {

using Values = std::map<std::string, std::string>;

// A version that adds a key must fill in its default when it reads an older checkpoint.
Values changes_between(const Values& before, const Values& now) {
  Values changes;
  for_each_change(before, now, [&](const std::string& key, const std::string& was, const std::string& is) {
    changes[key] = fmt::format("{} was {} and is now {}", key, was, is);
  });
  return changes;
}

bool is_under(const std::string& key, std::initializer_list<std::string_view> sections) {
  return std::ranges::count(sections, key.substr(0, key.find('.'))) > 0;
}

std::string explained(const std::string& key, const std::string& change) {
  if (key == "data") {
    return "the data has changed (its training or test examples, labels, clients or scaling)";
  }
  if (key == "init") return "the starting weights (init) have changed";
  if (key == "rounds") return change + ", but privacy.epsilon sized the noise for the first number";
  if (is_under(key, {"cohort", "privacy"})) return change + ", which would void the privacy accounting";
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
  // Any key that is not listed here must stay as it was.
  for (const auto& [key, value] : job.resolved.flattened()) {
    if (is_under(key, {"rounds", "name", "gpus", "evaluate", "data", "init", "round"}) ||
        key == "trainer.gpu_memory" || key == "trainer.retries" || key == "trainer.container.gpus") {
      continue;
    }
    (is_under(key, {"cohort", "precision", "local", "server", "trainer"}) ? setup.settings
                                                                          : setup.identity)[key] = value;
  }
  hide_env_values(setup.settings);
  // A federation may gain or lose a site.
  if (job.has_sites() && !job.privacy) {
    setup.settings.insert(setup.identity.extract("clients"));
  }
  // No training data is here to show that these have changed.
  for (const char* key : {"features", "classes", "positive"}) {
    const Document* data = job.has_sites() ? job.resolved.find("data") : nullptr;
    if (data != nullptr && data->find(key) != nullptr) {
      setup.identity[fmt::format("data.{}", key)] = data->find(key)->to_yaml();
    }
  }
  if (job.privacy) {
    // Every round is accounted at one sampling rate, and a target's noise was sized for so many rounds.
    setup.identity.insert(setup.settings.extract("cohort"));
    if (job.privacy->epsilon) setup.identity["rounds"] = std::to_string(job.rounds);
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
