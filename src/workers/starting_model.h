// Gets a trainer job's starting weights from its `init` and its program.
#pragma once

#include "federation/starting_model.h"
#include "workers/pool.h"

namespace covey::workers {

// Empty if the job has no `init`. A function runs as a worker would.
std::optional<StartingModel> read_init(const Job& job, ClientFolders& folders, GpuChoice& gpus);

// Beside an `init`, a program of Covey's own API still says which order, types and buffers it has.
bool is_asked_for_weights(const TrainerSpec& trainer, bool has_init);

// `pool` is the run's own, so that the worker that is asked stays warm.
StartingModel find_starting_model(const Job& job, Pool& pool, ClientFolders& folders, GpuChoice& gpus);

}  // namespace covey::workers
