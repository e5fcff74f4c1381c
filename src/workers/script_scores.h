// Covey's own metrics, of the outputs and labels that a program sends with an evaluation.
#pragma once

#include "federation/predictions.h"
#include "tensor/stored_tensors.h"

namespace covey::workers {

// Empty if none are wanted. Throws bad input if the reply has none, or they do not fit each other or the
// metrics.
Predictions predictions_in(const StoredTensors& reply, const EvaluateSpec& wanted);

}  // namespace covey::workers
