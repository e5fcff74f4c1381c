// Which rank gets which GPU, and which clients.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace covey::cluster {

// What a rank has to train on.
struct RankResources {
  std::string host;
  uint64_t binding = 0;  // the same for ranks that are bound to the same cores
  int cores = 1;
  std::vector<std::string> gpus;  // the keys of those that it may use
};

struct DeviceAssignment {
  std::string gpu;  // empty on the CPU
  int sharers = 1;  // the ranks on that GPU
  int turn = 0;     // this one's place among them
};

// Each rank in turn takes the first of its GPUs that has the fewest ranks.
std::vector<DeviceAssignment> assign_devices(std::span<const RankResources> ranks_resources);

// What every rank can have on the CPU without crowding another.
int threads_for_each(std::span<const RankResources> ranks_resources);

// Each piece's rank. The largest piece that is left goes to the rank with the least work.
std::vector<int> balance(std::span<const int64_t> work, int ranks);

// The clients that a rank makes room for. With uneven clients it may get more, and then takes another wave.
int cohort_share(int cohort, int ranks);

}  // namespace covey::cluster
