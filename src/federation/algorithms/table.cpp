#include "federation/algorithms/table.h"

#include <algorithm>

#include "base/error.h"
#include "federation/algorithms/combined.h"

// Each is a function in this folder that returns a NamedAlgorithm.
#define COVEY_ALGORITHMS(ROW) \
  ROW(fedavg)                 \
  ROW(fednova)                \
  ROW(scaffold)               \
  ROW(feddyn)                 \
  ROW(ditto)                  \
  ROW(alone)                  \
  ROW(pooled)

namespace covey {

#define COVEY_DECLARE(name) NamedAlgorithm name();
COVEY_ALGORITHMS(COVEY_DECLARE)

namespace {

const std::vector<NamedAlgorithm>& named_algorithms() {
#define COVEY_CALL(name) name(),
  static const std::vector<NamedAlgorithm> all{COVEY_ALGORITHMS(COVEY_CALL)};
  return all;
}

// Null for FedAvg, which every algorithm starts from.
std::unique_ptr<Algorithm> make_named(const Job& job) {
  if (job.algorithm.is_own() || job.algorithm.name == kTraced) return make_user_algorithm(job);
  const std::vector<NamedAlgorithm>& all = named_algorithms();
  const auto named =
      std::ranges::find(all, job.algorithm.name, [](const NamedAlgorithm& each) { return each.choice.name; });
  ensure(named != all.end(), "a job names an algorithm of the table");
  return named == all.begin() ? nullptr : named->make(job);
}

void require_place(const Job& job, const AlgorithmTraits& traits) {
  if (job.trainer && !traits.allows_programs) {
    throw job.error(
        "algorithm",
        fmt::format("'{}' needs the native engine, and here a program trains", job.algorithm.name),
        job.algorithm.is_own()
            ? "keep only its server's hooks, or give the job a `model` and `data` in place of `trainer`"
            : "remove it, or give the job a `model` and `data` in place of `trainer`");
  }
  if (job.compression.is_on() && traits.side_sums > 0) {
    throw job.error(
        "compress",
        "the algorithm's state at the server would drift from the sites', which see their updates whole",
        "remove it, or use another algorithm");
  }
  if (job.compression.top > 0 && job.server.is_robust()) {
    throw job.error("compress.top", "a robust rule would take each site's few changes for outliers",
                    "use `bits`, or the mean");
  }
  if (job.privacy && !job.model.personal.empty() && traits.allows_privacy) {
    throw job.error(
        "personal",
        "each client's own weights are trained with no noise, and the run folder would hold and score them",
        "remove it, or use privacy.unit: example");
  }
}

}  // namespace

std::vector<KeyChoice> algorithm_choices() {
  std::vector<KeyChoice> choices;
  for (const NamedAlgorithm& each : named_algorithms()) choices.push_back(each.choice);
  return choices;
}

std::unique_ptr<Algorithm> make_algorithm(const Job& job, std::unique_ptr<Algorithm> own) {
  if (!own) own = make_named(job);
  auto whole = std::make_unique<CombinedAlgorithm>();
  whole->add(fedavg().make(job));
  if (job.local.prox != 0) whole->add(make_fedprox(job));
  whole->add(make_server_optimizer(job));
  if (job.server.is_robust()) whole->add(make_robust_rule(job));
  if (job.round.buffer > 0) whole->add(make_fedbuff(job));
  if (own) whole->add(std::move(own));
  // Last, so that nothing can undo its clip or its draw.
  if (job.privacy) whole->add(make_client_privacy(job));
  if (job.example_privacy) whole->add(make_example_privacy(job));

  require_place(job, whole->traits());
  const ReplyPipeline checked(*whole);
  return whole;
}

}  // namespace covey
