// All the stages of a norm that pools within an image, in one launch. A block takes its own images through
// each stage in turn. The block's y is the client.
#pragma once

#include "engine/cuda/kernels/grid.cuh"

namespace covey::cuda {

template <class Cells, class Pools, class Values>
COVEY_DEVICE void walk_stages(const NormArguments<Cells, Pools, Values>& args) {
  const int first = hw::block_x() * args.images_per_block;
  const GridShare share{first, first + args.images_per_block, hw::thread(), kThreads};
  walk_grid(args.frame, args.cells, share);
  hw::barrier();
  walk_grid(args.frame, args.pools, share);
  hw::barrier();
  walk_grid(args.frame, args.values, share);
}

COVEY_KERNEL(norm_stages, ForwardNormArguments, kThreads, 3) {
  walk_stages(args);
}

COVEY_KERNEL(norm_gradient_stages, BackwardNormArguments, kThreads, 3) {
  walk_stages(args);
}

}  // namespace covey::cuda
