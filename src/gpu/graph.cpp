#include "gpu/graph.h"

namespace covey::gpu {

GraphBuilder::GraphBuilder(const Stream& stream) : driver_(stream.driver()) {
  Handle graph = nullptr;
  check(driver_.cuGraphCreate(&graph, 0));
  graph_ = {graph, driver_.cuGraphDestroy};
}

Handle GraphBuilder::add_kernel(const KernelCall& call, std::span<const Handle> after) {
  void* argument = const_cast<void*>(call.argument);
  const KernelNode settings{call.kernel,
                            {call.grid.x, call.grid.y, call.grid.z},
                            {static_cast<unsigned>(call.threads), 1, 1},
                            static_cast<unsigned>(call.shared_bytes),
                            &argument,
                            nullptr};
  Handle node = nullptr;
  check(driver_.cuGraphAddKernelNode(&node, graph_.get(), after.empty() ? nullptr : after.data(),
                                     after.size(), &settings));
  return node;
}

Handle GraphBuilder::add_event(const Owned& event, std::span<const Handle> after) {
  Handle node = nullptr;
  check(driver_.cuGraphAddEventRecordNode(&node, graph_.get(), after.empty() ? nullptr : after.data(),
                                          after.size(), event.get()));
  return node;
}

Owned GraphBuilder::finish() const {
  Handle executable = nullptr;
  check(driver_.cuGraphInstantiateWithFlags(&executable, graph_.get(), 0));
  return {executable, driver_.cuGraphExecDestroy};
}

}  // namespace covey::gpu
