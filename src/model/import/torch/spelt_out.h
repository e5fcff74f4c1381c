// Recognises a function that a model spells out in small ops, each of which would be a pass over memory.
#pragma once

#include <optional>
#include <span>

#include "model/import/torch/exported.h"

namespace covey::torch {

// One op that computes what the last of these does, from the input of some before it.
std::optional<Node> as_one_op(std::span<const Node> so_far);

}  // namespace covey::torch
