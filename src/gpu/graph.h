// Builds a CUDA graph node by node, so that launches which do not depend on each other run side by side.
#pragma once

#include <span>

#include "gpu/stream.h"

namespace covey::gpu {

class GraphBuilder {
 public:
  explicit GraphBuilder(const Stream& stream);

  // Each returns its node, which starts once those that it comes `after` have ended.
  Handle add_kernel(const KernelCall& call, std::span<const Handle> after);
  Handle add_event(const Owned& event, std::span<const Handle> after);

  // For `Stream::replay`.
  Owned finish() const;

 private:
  void check(Result result) const { driver_.check(result, "building a CUDA graph"); }

  const Driver& driver_;
  Owned graph_;
};

}  // namespace covey::gpu
