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

// The first tensor that has a NaN or, unless it is one of `masks`, an infinity. Null if there is none.
const TensorInfo* first_unsound(const Tensors& weights, const std::vector<std::string>& masks);

// Starting weights may have infinities, as an attention mask does.
const TensorInfo* first_with_nan(const Tensors& weights);

// In the order that a model file's metadata gives, if it gives one. `path` is for errors.
Tensors in_stated_order(const Tensors& tensors, Metadata metadata, const Path& path);

// The values are those of `init`, and the order and types those that `client` offers, which may be none.
// Throws bad input if they do not fit, or there are no weights.
StartingModel settle_starting_model(const Job& job, std::optional<StartingModel> init, StartingModel offer,
                                    const std::string& client);

}  // namespace covey
