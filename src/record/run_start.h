// What a run knows before its first round in this process.
#pragma once

#include <optional>
#include <string>

#include "record/checkpoint.h"

namespace covey {

struct RunStart {
  RunSetup setup;
  RunProgress progress;
  std::optional<RunSetup> earlier;  // that of the checkpoint, if there is one
  std::optional<int> resumed_from;
  std::string precision;
};

// Completes the start with what the server's rules need, once the rest of `start.setup` is known.
// Throws bad input if they cannot run on this model, these clients or this machine.
void prepare_server(const Job& job, Trainer& trainer, RunStart& start);

}  // namespace covey
