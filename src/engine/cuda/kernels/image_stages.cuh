// A norm that pools within an image, and its neighbours, in one launch. A block takes its own images through
// each stage in turn. The block's y is the client.
#pragma once

#include "engine/cuda/kernels/grid.cuh"

namespace covey::cuda {

template <class... Ops>
COVEY_DEVICE void walk_any(const Frame& frame, const AnyWalk<Ops...>& stage, const GridShare& share) {
  int kind = 0;
  ((stage.kind == kind++ ? walk_grid(frame, *reinterpret_cast<const GridWalk<Ops>*>(stage.bytes), share)
                         : void()),
   ...);
}

COVEY_KERNEL(image_stages, ImageStageArguments, kThreads, 2) {
  const int first = hw::block_x() * args.images_per_block;
  const GridShare share{first, first + args.images_per_block, hw::thread(), kThreads};
  for (int stage = 0; stage < args.count; ++stage) {
    if (stage > 0) hw::barrier();
    walk_any(args.frame, args.stages[stage], share);
  }
}

}  // namespace covey::cuda
