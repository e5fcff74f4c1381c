// From what a user asks for to a request that the lease table can hold.
#pragma once

#include "gpu/admission.h"
#include "gpu/monitor.h"

namespace covey::gpu {

// A request for one group, or for `count` GPUs if the list has no groups.
// Throws bad input if the list names no such GPUs.
Request request_among(const std::vector<GpuInfo>& visible, const std::string& list, std::optional<int> count);

// The most that it could ever have on each of its GPUs.
int64_t most_bytes(const Request& request, const Monitor& monitor);

// Leaves out the groups that are too small for `bytes`. Throws bad input, naming `origin`, if too few remain.
Request sized(Request request, int64_t bytes, const Monitor& monitor, const std::string& origin);

// For whole GPUs, with enough free to start on.
Request alone(Request request, const Monitor& monitor);

// The value of CUDA_VISIBLE_DEVICES that shows a program these GPUs and no others.
std::string visible_devices(const std::vector<GpuInfo>& gpus);

}  // namespace covey::gpu
