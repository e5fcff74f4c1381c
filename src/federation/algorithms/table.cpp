#include "federation/algorithms/table.h"

#include <algorithm>

#include "base/error.h"
#include "federation/algorithms/combined.h"

// Each is a function in this folder that returns a NamedAlgorithm.
#define COVEY_ALGORITHMS(ROW) \
  ROW(fedavg)                 \
  ROW(fednova)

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
        "remove it, or give the job a `model` and `data` in place of `trainer`");
  }
  if (job.role != JobRole::Simulation && traits.sets_offset) {
    throw job.error(
        "algorithm",
        fmt::format("'{}' sends clients more than the model, which sites do not take", job.algorithm.name),
        "remove it, or use `covey run`");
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
  if (own) whole->add(std::move(own));
  // Last, so that nothing can undo its clip or its draw.
  if (job.privacy) whole->add(make_client_privacy(job));

  require_place(job, whole->traits());
  const ReplyPipeline checked(*whole);
  return whole;
}

}  // namespace covey
