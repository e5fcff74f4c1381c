// The weights that a trainer job starts from: its `init`, or its first client's own.
#pragma once

#include "federation/trainer.h"
#include "tensor/stored_tensors.h"

namespace covey {

struct StartingModel {
  ModelState state;
  std::vector<std::string> buffers;  // name patterns: the job's and the program's
};

StartingModel offered_model(const StoredTensors& tensors, const std::vector<std::string>& buffers,
                            const std::string& structure);
StartingModel read_starting_model(const Path& path);

// In the order that a model file's metadata gives, if it gives one. `path` is for errors.
Tensors in_stated_order(const Tensors& tensors, Metadata metadata, const Path& path);

// The values are those of `init`, and the order and types those that `client` offers, which may be none.
// Throws bad input if they do not fit, or there are no weights.
StartingModel settle_starting_model(const Job& job, std::optional<StartingModel> init, StartingModel offer,
                                    const std::string& client);

}  // namespace covey
