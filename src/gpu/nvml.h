// NVIDIA's management library, opened at run time. It tells of memory and processes without using a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/inventory.h"

namespace covey::gpu {

struct ProcessUse {
  int pid = 0;  // in a container, often the host's number for it
  std::optional<int64_t> bytes;

  bool operator==(const ProcessUse&) const = default;
};

// What a card is doing now. Whatever cannot be asked is empty, never zero.
struct Reading {
  int64_t free_bytes = 0;
  std::optional<std::vector<ProcessUse>> processes = {};
  std::optional<double> busy = {};  // the share of the last moments in which a kernel ran
};

namespace nvml {

// In PCI order, with a MIG card's instances in its place. Empty if the library is missing or does not start.
std::vector<GpuInfo> list_gpus();

// For a GPU of that list. A lost GPU has no free memory.
Reading read(const GpuInfo& gpu);

}  // namespace nvml
}  // namespace covey::gpu
