// Rewrites of a plan, in the order that they run. Each looks at instructions and shapes, never at names.
#pragma once

#include <optional>
#include <vector>

#include "engine/plan.h"

namespace covey {

// Folds each ReLU, and its gradient, into the instruction that produces its input.
void fuse_activations(Step& step);

// Folds max-pools, and their gradients, into the products beside them. This leaves activations to fuse.
void fuse_pools(Step& step, const DeviceTraits& device);

// Folds each dropout, and its gradient, into the product before it.
void fuse_dropouts(Step& step);

// Where one product makes all of a tensor's gradient, lets it take the SGD step itself, so that the gradient
// is never stored. Returns the tensors that are left to step.
std::vector<ParameterId> fuse_descents(Step& step, Space anchor);

// Stops clients from storing dense layers, where their examples take less room than the layer would.
// `force` overrides that choice. Returns, for each parameter, whether it was factored.
std::vector<bool> factor_dense_layers(Plan& plan, const std::vector<Parameter>& parameters,
                                      std::optional<bool> force);

// The most examples in a step of DP-SGD. It is 1 unless each one's gradient can be taken out of the step's.
int private_step_rows(const Plan& plan, const Graph& graph);

// Adds what clips each example's gradient and sums them with noise, into `Space::Total`. The products that
// make weights' gradients run once for each example. But a dense layer's is an outer product, so it is
// measured from its factors, and one product adds them all. Returns the layout that this needs.
WeightLayout clip_examples(Plan& plan, const std::vector<Parameter>& parameters);

// Moves the gradients of biases and of norms' weights, where their sums are short, to the end of the step.
// Side by side, many of them make one launch.
void defer_short_sums(Step& step, int batch);

// Moves each fold past its layer's weight gradients, to where it can share the next norm's launch.
void defer_folds(Step& step);

// Makes one instruction of elementwise ones that follow from each other on arrays of one layout.
void fuse_chains(Step& step);

// Moves what is the same at every step, such as masks and tables of positions, to before the first.
void hoist_constants(Plan& plan);

// Marks the dense products whose weights all clients share, so that a GPU reads those weights once.
void stack_shared_products(Step& step);

// Gives every buffer an offset. Scratch buffers that are never live together share memory.
void place_buffers(Plan& plan);

}  // namespace covey
