#include "cluster/shares.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

#include "base/portable.h"

namespace covey::cluster {

std::vector<DeviceAssignment> assign_devices(std::span<const RankResources> ranks_resources) {
  std::map<std::string, int> on_gpu;
  std::vector<DeviceAssignment> assignments;
  for (const RankResources& resources : ranks_resources) {
    DeviceAssignment& assigned = assignments.emplace_back();
    if (resources.gpus.empty()) continue;
    assigned.gpu = std::ranges::min(resources.gpus, {},
                                    [&](const std::string& gpu) { return on_gpu[resources.host + gpu]; });
    assigned.turn = on_gpu[resources.host + assigned.gpu]++;
  }
  for (size_t rank = 0; rank < ranks_resources.size(); ++rank) {
    assignments[rank].sharers = std::max(1, on_gpu[ranks_resources[rank].host + assignments[rank].gpu]);
  }
  return assignments;
}

int threads_for_each(std::span<const RankResources> ranks_resources) {
  std::map<std::pair<std::string, uint64_t>, int> together;
  for (const RankResources& resources : ranks_resources) ++together[{resources.host, resources.binding}];
  int threads = INT32_MAX;
  for (const RankResources& resources : ranks_resources)
    threads = std::min(threads, resources.cores / together[{resources.host, resources.binding}]);
  return std::max(threads, 1);
}

std::vector<int> balance(std::span<const int64_t> work, int ranks) {
  std::vector<size_t> order(work.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t piece) { return work[piece]; });
  using Load = std::pair<int64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int rank = 0; rank < ranks; ++rank) loads.emplace(0, rank);
  std::vector<int> owners(work.size());
  for (const size_t piece : order) {
    const auto [load, rank] = loads.top();
    loads.pop();
    loads.emplace(load + work[piece], rank);
    owners[piece] = rank;
  }
  return owners;
}

int cohort_share(int cohort, int ranks) {
  const int64_t even = ceil_div(int64_t{cohort}, ranks);
  return static_cast<int>(std::min<int64_t>(cohort, even + even / 4));
}

}  // namespace covey::cluster
