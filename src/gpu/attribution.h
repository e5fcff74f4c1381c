// Whose a GPU's memory is, going by what the driver says of its processes.
#pragma once

#include "gpu/lease_table.h"
#include "gpu/monitor.h"

namespace covey::gpu {

// Less growth than this is other programs' noise. A CUDA context alone takes several times as much.
constexpr int64_t kLeastUse = int64_t{32} << 20;

// What a lease's processes use on one GPU. Whatever cannot be told is empty.
struct Use {
  std::optional<bool> is_present;
  std::optional<int64_t> bytes;
};

// Whether the driver's list may leave out or misname processes, as in most containers and under WSL.
bool is_opaque(const Reading& reading);

// `is_sole` says that no other lease has held the GPU since this one was granted.
Use use_of(const Claim& claim, const GpuInfo& gpu, const Reading& reading, bool is_sole);

// What each of the monitor's GPUs has to give beside these claims, as of its last readings.
Rooms survey(Monitor& monitor, std::span<const Claim> claims);

}  // namespace covey::gpu
