// The weights that a trainer job starts from: its `init`, or its first client's own.
#pragma once

#include "workers/pool.h"

namespace covey::workers {

struct StartingModel {
  ModelState state;
  std::vector<std::string> buffers;  // name patterns: the job's and the program's
};

// `pool` is the run's own, so that the worker that is asked stays warm.
StartingModel find_starting_model(const Job& job, Pool& pool, ClientFolders& folders, GpuChoice& gpus);

}  // namespace covey::workers
