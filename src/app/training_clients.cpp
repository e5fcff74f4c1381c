#include "app/training_clients.h"

#include <cmath>
#include <numeric>

#include "base/random.h"
#include "federation/privacy/example_accounts.h"
#include "federation/server.h"

namespace covey {
namespace {

TrainingClients hold_out(const Job& job, const Clients& clients) {
  std::vector<std::vector<int32_t>> kept;
  std::vector<std::vector<int32_t>> held;
  std::vector<std::string> names;
  for (int client = 0; client < clients.count(); ++client) {
    std::vector<int32_t>& own =
        kept.emplace_back(clients.examples(client).begin(), clients.examples(client).end());
    RandomStream(derive(seed_key(job.seed, "holdout"), names.emplace_back(clients.name(client))))
        .shuffle(std::span(own));
    const auto first_held = own.end() - held_count(job, clients.size(client));
    std::ranges::sort(held.emplace_back(first_held, own.end()));
    own.erase(first_held, own.end());
    std::ranges::sort(own);
  }
  if (job.role == JobRole::Simulation && std::ranges::all_of(held, &std::vector<int32_t>::empty)) {
    throw job.error("evaluate.holdout",
                    fmt::format("{} of a client's examples is none, even of the largest's {}",
                                job.evaluate.holdout, clients.largest_size()),
                    "raise it");
  }
  return {Clients(kept, names), Clients(held, names)};
}

// So that a round sees as many examples as the cohort's would.
Clients pool(Job& job, const Clients& clients) {
  std::vector<int32_t> all;
  for (int client = 0; client < clients.count(); ++client)
    std::ranges::copy(clients.examples(client), std::back_inserter(all));
  std::ranges::sort(all);
  const double cohort = cohort_size(job, clients.count());
  LocalSpec& local = job.local;
  if (local.steps != 0 || cohort < clients.count()) {
    const double steps = local.steps != 0
                             ? local.steps
                             : local.epochs * static_cast<double>(all.size()) / clients.count() / local.batch;
    local.steps = static_cast<int>(std::min<double>(std::ceil(cohort * steps), INT32_MAX));
  }
  job.cohort.reset();
  return {{all}, {kPooled}};
}

}  // namespace

int held_count(const Job& job, int examples) {
  return std::min(static_cast<int>(std::lround(job.evaluate.holdout * examples)), std::max(examples - 1, 0));
}

TrainingClients arrange_clients(Job& job, const Clients& clients) {
  TrainingClients arranged = job.evaluate.holdout > 0 ? hold_out(job, clients) : TrainingClients();
  const auto training = [&]() -> const Clients& { return arranged.training ? *arranged.training : clients; };
  if (job.algorithm.name == kPooled) arranged.training = pool(job, training());
  if (job.example_privacy) {
    std::vector<int> sizes(training().count());
    for (int client = 0; client < training().count(); ++client) sizes[client] = training().size(client);
    job.example_privacy->noise_multiplier = example_noise_multiplier(job, sizes);
  }
  return arranged;
}

}  // namespace covey
