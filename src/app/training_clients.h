// Which of their examples a job's clients train on.
#pragma once

#include "data/dataset.h"
#include "job/job.h"

namespace covey {

struct TrainingClients {
  std::optional<Clients> training = {};  // empty if they are as the data has them
  std::optional<Clients> held = {};      // for validation
};

// How many of a client's examples are kept for validation. At least one is left to train on.
int held_count(const Job& job, int examples);

// Holds examples out, and under `pooled` makes one client of the rest. It completes the job with what follows
// from the clients' sizes: the steps of that one client, and the noise for a target of privacy.
TrainingClients arrange_clients(Job& job, const Clients& clients);

}  // namespace covey
