// What a run knows before its first round in this process.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "record/checkpoint.h"

namespace covey {

struct RunStart {
  RunSetup setup;
  RunProgress progress = {};
  std::optional<RunSetup> earlier = {};            // that of the checkpoint, if there is one
  std::vector<std::string> changed_settings = {};  // since then
  std::optional<int> resumed_from = {};
  std::string precision = {};
  Tensors clients = {};  // these two are as in the checkpoint's `ModelState`
  Tensors best = {};
  std::shared_ptr<Server> server = {};
};

// Completes the start with its server, once the rest of `start.setup` is known.
// Throws bad input if the job's rules cannot run on this model, these clients or this machine.
// The job and the trainer must outlive the start.
void prepare_server(const Job& job, Trainer& trainer, RunStart& start);

}  // namespace covey
