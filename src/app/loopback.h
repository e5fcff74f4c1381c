// `--loopback`: one client trains once, nothing is merged or kept, and the result says whether a GPU did it.
#pragma once

#include "federation/trainer.h"

namespace covey {

struct LoopbackResult {
  std::string client;
  double seconds = 0;
  ClientReport report = {};            // of its one round, unless it is a script that owns its loop
  std::optional<int> rounds = {};      // of such a script
  std::vector<DeviceUsage> gpus = {};  // that it held
  std::optional<bool> used_gpu = {};   // empty if that cannot be told
  int64_t peak_memory_bytes = 0;
};

// Throws if the client fails, or its update would be dropped.
LoopbackResult loop_back(Job& job, const std::string& device);

}  // namespace covey
