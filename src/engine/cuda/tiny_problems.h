// The networks and examples of the self-check. Sizes are chosen to take both the 4-byte and the 16-byte
// paths, and to leave tiles part empty.
#pragma once

#include "data/dataset.h"
#include "model/graph.h"
#include "tensor/tensors.h"

namespace covey::cuda {

// Two clients, of four examples and of one.
struct TinyProblem {
  Graph graph;
  Dataset dataset;
  Tensors start;
};

// Few channels, a pool, dropout and a factored layer.
TinyProblem narrow_problem();

// One dense layer.
TinyProblem dense_problem();

// Enough channels for the slab kernels, with a pool's gradient and long bias sums.
TinyProblem wide_problem();

// Every stage that can share a norm's launch.
TinyProblem residual_problem();

// Attention, recurrent cells, indices, and a loss in the graph.
TinyProblem sequence_problem();

// Every grid kernel that the others do not reach.
TinyProblem varied_problem();

}  // namespace covey::cuda
